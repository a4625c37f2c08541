-- release: ends a lease and lets the next waiter in.
--   in:   key, serial
--   out:  YES | NO if it had ended already
do
  -- Whether the field is this running lease and nothing else, with no min_hold and no other
  -- server to tell. Then releasing it is deleting the field.
  local function is_only(field, key, serial)
    local stored = not Locks.opened[field] and Fields.get(field)
    if not stored then return false end
    local found_key, found_serial, expires, hold_until, audience = Holders.peek_sole(stored)
    return found_serial == serial and found_key == key and expires > now and hold_until == 0
      and audience == Batch.server
  end

  Operations[2] = function(field, bytes, at)
    local key, serial, next_at = unpack_from('<c16d', bytes, at)
    if Meta.paused then Tombstones.add(key, serial) end
    if is_only(field, key, serial) then
      Fields.set(field, false)
      return Answer.YES, next_at
    end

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
end
