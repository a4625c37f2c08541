-- reconcile: compares a lease that a server remembers with the shard, and writes it back if the
-- shard has lost data since. It never removes another holder.
--   in:   what Redis's clock would read now on the record's own scale, the record
--   out:  the record | NO if the lease has ended | LOST if it comes too late
do
  local function shift(time, by)
    return time > 0 and time + by or 0
  end

  local function restore(lock, holder, remembered, as_of)
    remembered.expires = shift(remembered.expires, now - as_of)
    remembered.hold_until = shift(remembered.hold_until, now - as_of)
    if holder then
      holder.expires = math.max(holder.expires, remembered.expires)
      holder.hold_until = math.max(holder.hold_until, remembered.hold_until)
      Holders.mark(holder, remembered.marks)
    else
      holder = Locks.add(lock, remembered)
    end
    if Tombstones.has(holder.key, holder.serial) then Holders.mark(holder, RELEASED) end
    Holders.confirm(holder, 0)
    Meta.last_token = math.max(Meta.last_token, holder.serial)
    lock.dirty = true
    Locks.prune(lock)
    return holder
  end

  Operations[5] = function(field, bytes, at)
    local as_of, record_at = unpack_from('<d', bytes, at)
    local remembered, next_at = Holders.decode(bytes, record_at)
    local lock = Locks.open(field)
    local holder = Holders.find(lock, remembered.key, remembered.serial)
    if remembered.epoch ~= Meta.epoch then
      if not (holder or Meta.paused) then return Answer.LOST, next_at end
      if Meta.paused then Meta.prolong_pause() end
      holder = restore(lock, holder, remembered, as_of)
    end
    return holder and Holders.encode(holder) or Answer.NO, next_at
  end
end
