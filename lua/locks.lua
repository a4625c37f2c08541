-- A lock's field: its holders' records end to end, oldest first, behind a head if it has a queue
-- or watchers. A lock with none of the three has no field.

local NOBODY = ('\0'):rep(16)

local Locks = { opened = {} }
do
  local HEAD = '<Bc16c16I4d' -- starts with 0, where a record starts with its mode
  local opened = Locks.opened

  local function decode(field)
    local lock = {
      field = field, holders = {}, first = NOBODY, last = NOBODY, waiting = 0, watched_until = 0,
      dirty = false, news = false,
    }
    local bytes, at = Fields.get(field) or '', 1
    if bytes:byte() == 0 then
      local _
      _, lock.first, lock.last, lock.waiting, lock.watched_until, at = unpack_from(HEAD, bytes)
    end
    while at <= #bytes do
      lock.holders[#lock.holders + 1], at = Holders.decode(bytes, at)
    end
    Batch.work = Batch.work + 3 * #lock.holders + #bytes / 512
    return lock
  end

  -- Drops the holders that no longer keep the lock taken.
  function Locks.prune(lock)
    local kept = {}
    for _, holder in ipairs(lock.holders) do
      if Holders.ends(holder) > now then kept[#kept + 1] = holder end
    end
    if #kept < #lock.holders then
      lock.holders, lock.dirty, lock.news = kept, true, true
    end
  end

  -- Returns nil if a lease has run out since this primary was last vouched for. A new primary
  -- may have been named in between and have renewed that lease, so the expiry counts only once
  -- a later poll has shown that there was none.
  function Locks.open(field)
    local lock = opened[field]
    if not lock then
      lock = decode(field)
      for _, holder in ipairs(lock.holders) do
        local lapsed = holder.marks < RELEASED and Holders.ends(holder) <= now
        if lapsed and holder.expires > Batch.vouched_at then return nil end
      end
      Locks.prune(lock)
      if lock.watched_until > 0 and lock.watched_until <= now then
        lock.watched_until, lock.dirty = 0, true
      end
      opened[field] = lock
    end
    Batch.work = Batch.work + 4 + #lock.holders / 8
    return lock
  end

  function Locks.add(lock, holder)
    lock.holders[#lock.holders + 1] = holder
    lock.dirty, lock.news = true, true
    return holder
  end

  function Locks.grant(lock, key, attempt, terms, token)
    return Locks.add(lock, (Holders.decode(Holders.new_record(key, attempt, terms, token), 1)))
  end

  -- Marks a lease and tells the servers that remember it. `at_once` also waives its min_hold.
  function Locks.end_lease(lock, holder, marks, at_once)
    Holders.mark(holder, marks)
    if at_once then holder.hold_until = 0 end
    lock.dirty, lock.news = true, true
    local record = Holders.encode(holder)
    Notes.send(Batch.server, Notes.ENDED, lock.field, 0, 0, record)
    if holder.audience ~= Batch.server then
      Notes.send(holder.audience, Notes.ENDED, lock.field, 0, 0, record)
    end
  end

  function Locks.encode_holders(lock)
    local records = {}
    for i, holder in ipairs(lock.holders) do records[i] = Holders.encode(holder) end
    return table.concat(records)
  end

  function Locks.save()
    for field, lock in pairs(opened) do
      if lock.dirty then
        local bytes = Locks.encode_holders(lock)
        if lock.waiting > 0 or lock.watched_until > 0 then
          bytes = pack(HEAD, 0, lock.first, lock.last, lock.waiting, lock.watched_until) .. bytes
        end
        Fields.set(field, bytes ~= '' and bytes)
      end
      if lock.news and lock.watched_until > 0 then
        Notes.send(Notes.EVERYONE, Notes.CHANGED, field, 0, 0, '')
      end
    end
  end
end
