-- A lock's field: its holders' records end to end, behind a head if it has a queue or watchers.
-- A lock with none of the three has no field.

local NOBODY = ('\0'):rep(16)

local Locks = {}
do
  local HEAD = '<Bc16c16I4d' -- starts with 0, where a record starts with its mode
  local opened = Batch.opened

  -- A lease that has run out since this primary was last vouched for may have been renewed by a
  -- successor that was named in between. It has ended here, but stays in the way as `lapsed`
  -- until a later poll has shown that there was no successor.
  local function sort_in(lock, holder)
    if Holders.ends(holder) > now then
      lock.holders[#lock.holders + 1] = holder
    elseif holder.marks < RELEASED and holder.expires > Batch.vouched_at then
      lock.lapsed[#lock.lapsed + 1] = holder
    else
      lock.dirty, lock.news = true, true
    end
  end

  local function decode(field)
    local lock = {
      field = field, holders = {}, lapsed = {}, first = NOBODY, last = NOBODY, waiting = 0,
      watched_until = 0, dirty = false, news = false,
    }
    local bytes, at, records = Fields.get(field) or '', 1, 0
    if bytes:byte() == 0 then
      local _
      _, lock.first, lock.last, lock.waiting, lock.watched_until, at = unpack_from(HEAD, bytes)
    end
    while at <= #bytes do
      local holder
      holder, at = Holders.decode(bytes, at)
      sort_in(lock, holder)
      records = records + 1
    end
    if lock.watched_until > 0 and lock.watched_until <= now then
      lock.watched_until, lock.dirty = 0, true
    end
    Batch.pay_for_read(3 * records + #bytes / 512)
    return lock
  end

  function Locks.open(field)
    local lock = opened[field] or decode(field)
    opened[field] = lock
    Batch.work = Batch.work + 4 + #lock.holders / 32
    return lock
  end

  -- Drops the holders that an operation has ended.
  function Locks.prune(lock)
    local kept = {}
    for _, holder in ipairs(lock.holders) do
      if Holders.ends(holder) > now then kept[#kept + 1] = holder end
    end
    Batch.work = Batch.work + #kept / 8
    if #kept < #lock.holders then
      lock.holders, lock.dirty, lock.news = kept, true, true
    end
  end

  function Locks.add(lock, holder)
    lock.holders[#lock.holders + 1] = holder
    lock.dirty, lock.news = true, true
    return holder
  end

  function Locks.grant(lock, key, attempt, terms, token)
    return Locks.add(lock, (Holders.decode(Records.new(key, attempt, terms, token), 1)))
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

  function Locks.save()
    for field, lock in pairs(opened) do
      if lock.dirty then
        local bytes = Holders.encode_all(lock.holders) .. Holders.encode_all(lock.lapsed)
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
