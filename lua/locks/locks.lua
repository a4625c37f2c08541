-- A lock's field: a Head if it has a crowd, a queue or watchers, and then one holder's Record if
-- it has one. A lock with none of these has no field.

Locks = {}
do
  local function read(field)
    local bytes, at = Fields.get(field) or '', 1
    local lock = {
      field = field, holder = false, dirty = false, news = false, group_list = false, tag = 0,
      first = Limit.NOBODY, last = Limit.NOBODY, waiting = 0, queue = 0, watched_until = 0,
      crowd = 0, due = 0, pages = '', groups = '',
    }
    -- A Head starts with 0, where a Record starts with its mode.
    if byte(bytes) == 0 then at = read_head(lock, bytes, 1) end
    if at <= #bytes then
      lock.holder = unpack_record(bytes, at)
      Holders.review(lock, lock.holder)
    end
    if lock.watched_until > 0 and lock.watched_until <= now then lock.watched_until, lock.dirty = 0, true end
    Batch.work = Batch.work + 4 + #bytes / 256
    return lock
  end

  function Locks.open(field)
    local opened = Batch.opened or {}
    local lock = opened[field]
    Batch.opened, Batch.work = opened, Batch.work + 3
    if not lock then
      lock = read(field)
      opened[field] = lock
      if Meta.has_old_records then Migration.import(lock) end
    end
    return lock
  end

  function Locks.save()
    for field, lock in pairs(Batch.opened) do
      if lock.dirty then
        local bytes = lock.holder and pack_record(lock.holder) or ''
        if lock.waiting > 0 or lock.crowd > 0 or lock.watched_until > 0 then bytes = pack_head(lock) .. bytes end
        Fields.set(field, bytes ~= '' and bytes)
      end
      if lock.news and lock.watched_until > 0 then Notes.send(Limit.EVERYONE, NoteKind.CHANGED, field) end
    end
  end
end
