-- A lock's field: a Head if it has a crowd, a queue or watchers, and then one holder's Record if
-- it has one. A lock with none of these has no field.

Locks = {}
do
  -- A queue's lock is soon needed again, so Meta keeps it for the Memory.
  local MOST_KEPT = 32

  local function unpack_lock(field, bytes)
    local lock, at = {
      field = field, holder = false, record = false, dirty = false, news = false, places = false, tag = 0,
      first = Limit.NOBODY, last = Limit.NOBODY, waiting = 0, queue = 0, watched_until = 0,
      crowd = 0, due = 0, pages = '', groups = '',
    }, 1
    -- A Head starts with 0, where a Record starts with its mode.
    if byte(bytes) == 0 then at = read_head(lock, bytes, 1) end
    if at <= #bytes then lock.holder, lock.record = unpack_record(bytes, at), at == 1 and bytes end
    return lock
  end

  local function read(field)
    local bytes = Fields.get(field) or ''
    local lock = Meta.kept_locks and Meta.kept_locks[field]
    if not lock or lock.bytes ~= bytes then lock = unpack_lock(field, bytes) end
    if lock.holder then Holders.review(lock, lock.holder) end
    if lock.watched_until > 0 and lock.watched_until <= now then lock.watched_until, lock.dirty = 0, true end
    work = work + 4 + #bytes / 256
    return lock
  end

  local function keep(lock, bytes)
    if not Meta.kept_locks or Meta.kept_count == MOST_KEPT then Meta.kept_locks, Meta.kept_count = {}, 0 end
    if not Meta.kept_locks[lock.field] then Meta.kept_count = Meta.kept_count + 1 end
    Meta.kept_locks[lock.field], lock.bytes, lock.dirty, lock.news = lock, bytes, false, false
  end

  function Locks.open(field)
    open_locks, work = open_locks or {}, work + 3
    local lock = open_locks[field]
    if not lock then
      lock = read(field)
      open_locks[field] = lock
      if Meta.has_old_records then Migration.import(lock) end
    end
    return lock
  end

  function Locks.save()
    for field, lock in pairs(open_locks) do
      if lock.dirty then
        local bytes = lock.holder and (lock.record or pack_record(lock.holder)) or ''
        if lock.waiting > 0 or lock.crowd > 0 or lock.watched_until > 0 then bytes = pack_head(lock) .. bytes end
        Fields.set(field, bytes ~= '' and bytes)
      end
      if lock.news and lock.watched_until > 0 then Notes.send(Limit.EVERYONE, NoteKind.CHANGED, field) end
      local is_simple = lock.crowd == 0 and not lock.was_pruned
      if lock.waiting > 0 and is_simple then keep(lock, Fields.get(field)) else lock.bytes = nil end
    end
  end
end
