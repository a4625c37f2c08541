-- release: ends a lease and lets the next waiter in.
--   in:   Release
--   out:  YES | NO if it had ended already
Operations[Op.RELEASE] = { unpack = unpack_release, run = function(field, lease)
  Tombstones.add(lease)
  local lock = Locks.open(field)
  local holder = Holders.find(lock, lease)
  if not holder or holder.marks >= Mark.RELEASED then return Answer.NO end
  local was_running = holder.expires > now
  Holders.finish(lock, holder, Mark.RELEASED, lease.waives_min_hold)
  Queue.advance(lock)
  return was_running and Answer.YES or Answer.NO
end }
