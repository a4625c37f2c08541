-- extend: renews a lease. It goes on during a pause, so that holders outlive a failover.
--   in:   key, serial, ttl in ms (0: that of the grant)
--   out:  the record | LOST | RECOVERING
Operations[3] = function(field, bytes, at)
  local key, serial, ttl_ms, next_at = unpack_from('<c16dI4', bytes, at)
  local lock = Locks.open(field)
  local holder = Holders.find(lock, key, serial)
  if not holder then
    local may_be_restored = Meta.paused and not Tombstones.has(key, serial)
    return may_be_restored and Answer.RECOVERING or Answer.LOST, next_at
  end
  if not Holders.is_active(holder) then
    if holder.marks == 0 and Meta.paused and holder.epoch ~= Meta.epoch then
      return Answer.RECOVERING, next_at -- an old entry that a later renewal may yet replace
    end
    Notes.send(Batch.server, Notes.ENDED, field, 0, 0, Holders.encode(holder))
    return Answer.LOST, next_at
  end
  Holders.confirm(holder, 0)
  holder.expires = math.max(holder.expires, now + (ttl_ms > 0 and ttl_ms or holder.ttl_ms) * 1000)
  lock.dirty = true
  return Holders.encode(holder), next_at
end
