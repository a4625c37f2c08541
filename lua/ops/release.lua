-- release: ends a lease and lets the next waiter in.
--   in:   key, serial
--   out:  YES | NO if it had ended already
Operations[2] = function(field, bytes, at)
  local key, serial, next_at = unpack_from('<c16d', bytes, at)
  if Meta.paused then Tombstones.add(key, serial) end
  local lock = Locks.open(field)
  local holder = Holders.find(lock, key, serial)
  if not holder or holder.marks >= RELEASED or holder.expires <= now then
    return Answer.NO, next_at
  end
  Locks.end_lease(lock, holder, RELEASED)
  Locks.prune(lock)
  Queue.advance(lock)
  return Answer.YES, next_at
end
