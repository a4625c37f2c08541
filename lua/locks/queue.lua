-- A lock's waiters: a doubly linked list with one field for each, so that no operation costs more
-- in a long queue. A place belongs to a key. Its askers are the calls that wait in it, which are
-- several when a call has been repeated. The first waiter's `before` is not kept up to date.

Queue = {}
do
  local MAX_ASKERS, MAX_STEPS = 4, 64
  -- A server checks on its waiters more often than this, so it needs no note of a later expiry.
  local NEAR = 1000000

  local MOST_KEPT, LARGEST_KEPT = 128, 512

  -- The lock keeps the fields of a short queue, which spares reading them while it is in the Memory.
  local function read(lock, key)
    return lock.places and lock.places[key] or Fields.get('W' .. key)
  end

  local function write(lock, key, bytes)
    Fields.set('W' .. key, bytes)
    lock.places = lock.places or {}
    lock.places[key] = bytes and lock.waiting <= MOST_KEPT and #bytes <= LARGEST_KEPT and bytes or nil
  end

  -- The waiter with this key, with only those askers whose servers are in touch.
  function Queue.find(lock, key)
    local bytes = lock.waiting > 0 and read(lock, key)
    if not bytes then return false end
    local waiter, at = unpack_place(bytes, 1)
    if waiter.queue ~= lock.queue then return false end
    local askers = {}
    while at <= #bytes do
      local asker
      asker, at = unpack_asker(bytes, at)
      if Servers.is_present(asker.server, asker.session) then askers[#askers + 1] = asker end
    end
    waiter.key, waiter.askers, work = key, askers, work + 8
    return waiter
  end

  function Queue.get(lock, key)
    return Queue.find(lock, key) or error('a waiter of this lock has lost its field')
  end

  local function put(lock, waiter)
    local bytes = pack_place(waiter)
    for i = 1, #waiter.askers do bytes = bytes .. pack_asker(waiter.askers[i]) end
    write(lock, waiter.key, bytes)
  end

  local function relink(lock, key, before, after)
    local bytes = read(lock, key) or error('a waiter of this lock has lost its field')
    local old_before, old_after, at = unpack_from(format_of('Place', 'before after'), bytes)
    write(lock, key, (before or old_before) .. (after or old_after) .. bytes:sub(at))
  end

  local function forget_asker(waiter, attempt)
    for i = #waiter.askers, 1, -1 do
      if waiter.askers[i].attempt == attempt then table.remove(waiter.askers, i) end
    end
  end

  -- Puts the call in its key's place, or in a new one at the back.
  function Queue.join(lock, waiter, ask)
    if not waiter then
      if lock.waiting == 0 then lock.first, lock.queue = ask.key, now else relink(lock, lock.last, nil, ask.key) end
      waiter = {
        key = ask.key, before = lock.last, after = Limit.NOBODY, queue = lock.queue, since = now,
        field = lock.field, terms = ask.terms, askers = {},
      }
      lock.last, lock.waiting, lock.dirty = ask.key, lock.waiting + 1, true
    end
    forget_asker(waiter, ask.attempt)
    if #waiter.askers == MAX_ASKERS then table.remove(waiter.askers, 1) end
    waiter.askers[#waiter.askers + 1] = { server = Sender.server, session = Me.session, attempt = ask.attempt }
    waiter.terms = ask.terms
    put(lock, waiter)
    return waiter
  end

  function Queue.remove(lock, waiter)
    local before, after = waiter.before, waiter.after
    if lock.first == waiter.key then
      lock.first, before = after, Limit.NOBODY
    else
      relink(lock, before, nil, after)
      if after ~= Limit.NOBODY then relink(lock, after, before, nil) end
    end
    if after == Limit.NOBODY then lock.last = before end
    lock.waiting, lock.dirty = lock.waiting - 1, true
    write(lock, waiter.key, false)
  end

  function Queue.leave(lock, key, attempt)
    local waiter = Queue.find(lock, key)
    if not waiter then return end
    forget_asker(waiter, attempt)
    if #waiter.askers > 0 then put(lock, waiter) else Queue.remove(lock, waiter) end
  end

  local function wake(lock, waiter, delay, except)
    for i = 1, #waiter.askers do
      local asker = waiter.askers[i]
      if asker.attempt ~= except then Notes.send(asker.server, NoteKind.WAKE, lock.field, asker.attempt, delay) end
    end
  end

  -- Grants to one of a waiter's askers. Any others are woken, and find the lease by its key.
  function Queue.claim(lock, waiter, attempt, terms)
    Queue.remove(lock, waiter)
    wake(lock, waiter, 0, attempt)
    return Holders.grant(lock, waiter.key, attempt, terms)
  end

  local function own_asker(waiter)
    for i = 1, #waiter.askers do
      if waiter.askers[i].server == Sender.server then return waiter.askers[i] end
    end
  end

  -- Lets in whoever is next, up to the waiter with the key `stop_at`. Another server's waiter is
  -- only woken: if that server has just died, a grant would block the lock for a whole ttl.
  -- Returns false if there is more to do than one call may.
  function Queue.advance(lock, stop_at)
    if Meta.stage ~= Stage.OPEN then return true end
    for step = 1, MAX_STEPS do
      if lock.waiting == 0 or lock.first == stop_at then return true end
      local holder = lock.holder
      if holder and holder.mode == Mode.EXCLUSIVE and Holders.ends(holder) > now + NEAR then return true end
      local head = Queue.get(lock, lock.first)
      if #head.askers == 0 then
        Queue.remove(lock, head)
      else
        local terms, own = Grants.terms(head.terms), own_asker(head)
        if Holders.is_full(lock) or not Holders.admit(lock, terms) then
          local delay = Holders.next_end(lock)
          if delay < NEAR then wake(lock, head, max(delay, 0)) end
          return true
        elseif not own or step == MAX_STEPS or terms.ttl > longest_ttl then
          wake(lock, head, 0)
          return step < MAX_STEPS
        end
        local record = Queue.claim(lock, head, own.attempt, terms)
        Notes.send(Sender.server, NoteKind.GRANTED, lock.field, own.attempt, 0, record)
      end
    end
    return false
  end
end
