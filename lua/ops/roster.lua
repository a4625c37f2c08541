-- The operations on the roster.

-- dismiss: a server has stopped, on its own word or its successor's. With `is_clear` it leaves no
-- lease behind, so nobody need wait for it.
--   in:   Dismiss
--   out:  YES
Operations[Op.DISMISS] = { unpack = unpack_dismiss, run = function(_, dismiss)
  local server = Servers.get(dismiss.server)
  if dismiss.is_clear and not server.awaited then
    Roster.remove(server)
  elseif server.state == State.LIVE then
    server.state, server.announced = State.GONE, 0
    Roster.update(server)
  end
  Roster.hurry()
  Gate.set()
  return Answer.YES
end }

-- hand_over: the sender's ledger has all long leases of a gone server, and so its reach covers them.
-- An adopter names the entry as it was when its scan began. A successor has them from the state
-- folder, and so can speak for a server that is missing.
--   in:   HandOver
--   out:  YES | NO
Operations[Op.HAND_OVER] = { unpack = unpack_hand_over, run = function(_, hand_over)
  local server = Servers.get(hand_over.server)
  local was_scanned = Meta.stage == Stage.OPEN and server.since == hand_over.since and server.lost_at == 0
  if server.state == State.ABSENT or server.state == State.LIVE or Me.awaited
    or not (hand_over.is_successor or was_scanned)
  then
    return Answer.NO
  end
  server.reach, server.lost_at = server.grace, 0
  Roster.update(server)
  Roster.hurry()
  return Answer.YES
end }

-- forget: an operator declares a server and its clients dead. That ends the long wait for it, and
-- never the full pause. Its entry stays, or an old copy of the roster would bring it back.
--   in:   Forget
--   out:  YES | NO if it is not on the roster | LIVE
Operations[Op.FORGET] = { unpack = unpack_forget, run = function(_, forget)
  local server = Servers.get(forget.server)
  if server.state == State.ABSENT then return Answer.NO end
  if server.state == State.LIVE and server.epoch == Meta.epoch then return Answer.LIVE end
  server.is_forgotten = true
  if server.lost_at == 0 then server.lost_at = now end
  Roster.update(server)
  Roster.hurry()
  return Answer.YES
end }

-- roll: every server's field.
--   in:   nothing
--   out:  ROLL
Operations[Op.ROLL] = { unpack = unpack_nothing, run = function()
  local fields = {}
  for i, server in ipairs(Roster.all()) do fields[i] = pack_member(server) .. pack_contact(server) end
  return Answer.ROLL, pack_roll({ servers = concat(fields) })
end }
