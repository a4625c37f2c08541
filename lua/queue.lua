-- A lock's waiters: a doubly linked list with one field for each, so that no operation costs
-- more in a long queue. A place belongs to a key. Its askers are the calls that wait in it,
-- which are several when a call has been repeated.

local Queue = {}
do
  local FORMAT = '<c16c16dHc0Hc0' -- the two links stay in front, for `relink`
  local ASKER = '<ddd'            -- server, session, attempt
  local MAX_ASKERS = 4
  local MAX_STEPS = 64
  -- A server checks on its waiters more often than this, so it needs no note of a later expiry.
  local NEAR_US = 1000000

  -- The waiter with this key, with only those askers whose servers are in touch.
  function Queue.get(key)
    local bytes = Fields.get('w' .. key)
    if not bytes then return nil end
    local before, after, since, field, terms, at = unpack_from(FORMAT, bytes)
    local askers = {}
    while at <= #bytes do
      local server, session, attempt
      server, session, attempt, at = unpack_from(ASKER, bytes, at)
      if Presence.is_alive(server, session) then
        askers[#askers + 1] = { server = server, session = session, attempt = attempt }
      end
    end
    Batch.work = Batch.work + 5
    return {
      key = key, before = before, after = after, since = since, field = field, terms = terms,
      askers = askers,
    }
  end

  local function put(waiter)
    local bytes = pack(FORMAT, waiter.before, waiter.after, waiter.since,
      #waiter.field, waiter.field, #waiter.terms, waiter.terms)
    for _, asker in ipairs(waiter.askers) do
      bytes = bytes .. pack(ASKER, asker.server, asker.session, asker.attempt)
    end
    Fields.set('w' .. waiter.key, bytes)
  end

  local function relink(key, before, after)
    local bytes = Fields.get('w' .. key)
    Fields.set('w' .. key,
      (before or bytes:sub(1, 16)) .. (after or bytes:sub(17, 32)) .. bytes:sub(33))
  end

  local function forget_asker(waiter, attempt)
    for i = #waiter.askers, 1, -1 do
      if waiter.askers[i].attempt == attempt then table.remove(waiter.askers, i) end
    end
  end

  -- Puts the call in its key's place, or in a new one at the back.
  function Queue.join(lock, waiter, key, attempt, terms)
    if not waiter then
      waiter = {
        key = key, before = lock.last, after = NOBODY, since = now, field = lock.field, askers = {},
      }
      if lock.waiting == 0 then lock.first = key else relink(lock.last, nil, key) end
      lock.last, lock.waiting, lock.dirty = key, lock.waiting + 1, true
    end
    forget_asker(waiter, attempt)
    if #waiter.askers == MAX_ASKERS then table.remove(waiter.askers, 1) end
    table.insert(waiter.askers, { server = Batch.server, session = Presence.session, attempt = attempt })
    waiter.terms = terms.bytes
    put(waiter)
    return waiter
  end

  function Queue.remove(lock, waiter)
    local before, after = waiter.before, waiter.after
    if before == NOBODY then lock.first = after else relink(before, nil, after) end
    if after == NOBODY then lock.last = before else relink(after, before, nil) end
    lock.waiting, lock.dirty = lock.waiting - 1, true
    Fields.set('w' .. waiter.key, false)
  end

  function Queue.leave(lock, waiter, attempt)
    forget_asker(waiter, attempt)
    if #waiter.askers > 0 then put(waiter) else Queue.remove(lock, waiter) end
  end

  local function wake(lock, waiter, delay_us, except)
    for _, asker in ipairs(waiter.askers) do
      if asker.attempt ~= except then
        Notes.send(asker.server, Notes.WAKE, lock.field, asker.attempt, delay_us, '')
      end
    end
  end

  -- Grants to one of a waiter's askers. Any others are woken, and find the lease by its key.
  function Queue.claim(lock, waiter, attempt, terms)
    Queue.remove(lock, waiter)
    wake(lock, waiter, 0, attempt)
    return Locks.grant(lock, waiter.key, attempt, terms)
  end

  local function own_asker(waiter)
    for _, asker in ipairs(waiter.askers) do
      if asker.server == Batch.server then return asker end
    end
  end

  -- Lets in whoever is next, up to the waiter with the key `stop_at`. Another server's waiter is
  -- only woken: if that server has just died, a grant would block the lock for a whole ttl.
  -- Returns false if there is more to do than one call may.
  function Queue.advance(lock, stop_at)
    if Meta.paused then return true end
    for step = 1, MAX_STEPS do
      if lock.waiting == 0 or lock.first == stop_at then return true end
      local head = Queue.get(lock.first)
      if #head.askers == 0 then
        Queue.remove(lock, head)
      else
        local terms, own = Records.terms(head.terms), own_asker(head)
        if #lock.holders >= MAX_HOLDERS or not Holders.admit(lock, terms) then
          local delay_us = Holders.next_end_us(lock)
          if delay_us < NEAR_US then wake(lock, head, delay_us) end
          return true
        elseif not own or step == MAX_STEPS then
          wake(lock, head, 0)
          return not own
        end
        local holder = Queue.claim(lock, head, own.attempt, terms)
        Notes.send(Batch.server, Notes.GRANTED, lock.field, own.attempt, 0, Holders.encode(holder))
      end
    end
    return false
  end
end
