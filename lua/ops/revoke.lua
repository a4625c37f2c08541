-- revoke: stops every lease with this token from renewing; with force, frees the lock too.
--   in:   Revoke
--   out:  YES | NO if no holder has the token | RECOVERING
Operations[Op.REVOKE] = { unpack = unpack_revoke, run = function(field, revoke)
  if Meta.stage ~= Stage.OPEN then return RollCall.refuse(0) end
  local lock = Locks.open(field)
  -- A token is its lease's serial, except in a re-entry.
  local serial, holders = pack('<d', revoke.token), { lock.holder or nil }
  for _, group in ipairs(Crowd.groups(lock)) do
    if group.token == revoke.token then serial = nil end
  end
  for page in lock.pages:gmatch('.') do
    for _, holder in ipairs(Crowd.on_page(lock, page, serial)) do holders[#holders + 1] = holder end
  end

  local answer = Answer.NO
  for _, holder in ipairs(holders) do
    if holder.token == revoke.token then
      answer = Answer.YES
      Undo.forbid(holder)
      Holders.finish(lock, holder, revoke.force and Mark.REVOKED + Mark.RELEASED or Mark.REVOKED, revoke.force)
      if revoke.force then Tombstones.add(holder) end
    end
  end
  Queue.advance(lock)
  return answer
end }
