-- acquire: asks for a lock, keeps a place in its queue, or claims it from the head.
--   in:   key, attempt, whether it waits, the parent's lease (or nothing), terms
--   out:  the record | {HELD, a holder} | {QUEUED, a holder, ask again in us, whether to keep asking}
--         | RECOVERING | LOST | FULL | OTHER_MODE | NOT_REENTRANT | TOO_MANY_* | AGAIN | AFTER_POLL
do
  local function held(lock)
    return { Answer.HELD, Holders.sample(lock) }
  end

  local function queued(lock, keep_asking)
    return { Answer.QUEUED, Holders.sample(lock), Holders.next_end_us(lock), keep_asking and 1 or 0 }
  end

  local function no_room_for_holder(lock)
    if #lock.holders >= MAX_HOLDERS then return Answer.TOO_MANY_HOLDERS end
    if not Meta.has_room() then return Answer.FULL end
  end

  -- The key holds the lock already: the call was repeated, or its batch ran twice.
  local function repeat_grant(lock, holder, attempt, waits, terms)
    if holder.mode ~= terms.mode then return Answer.OTHER_MODE end
    -- An entry that no server has spoken for may be from a snapshot older than later grants.
    local stale = holder.epoch ~= Meta.epoch and holder.serial == holder.token
    -- Restoring can bring back a released lease beside its successor.
    local in_conflict = not Holders.admit(lock, terms, holder.token)
    if in_conflict or (stale and holder.mode == EXCLUSIVE and #lock.holders > 1) then
      return waits and queued(lock, true) or held(lock)
    end
    if stale then
      -- The new lease can never be withdrawn, because the first caller may still be working.
      local old = holder
      holder = Locks.grant(lock, old.key, 0, terms)
      holder.expires = math.max(holder.expires, old.expires)
      Locks.end_lease(lock, old, RELEASED, true)
      Locks.prune(lock)
    end
    Holders.confirm(holder, attempt)
    holder.expires = math.max(holder.expires, terms.expires)
    if holder.hold_until == 0 then holder.hold_until = terms.hold_until end
    lock.dirty = true
    return Holders.encode(holder)
  end

  local function reenter(lock, parent_lease, key, attempt, terms)
    local parent = Holders.find(lock, unpack_from('<c16d', parent_lease))
    if not (parent and Holders.is_active(parent)) then return Answer.LOST end
    if parent.mode ~= EXCLUSIVE then return Answer.NOT_REENTRANT end
    if not Holders.admit(lock, terms, parent.token) then return held(lock) end
    return no_room_for_holder(lock)
      or Holders.encode(Locks.grant(lock, key, attempt, terms, parent.token))
  end

  local function take_turn(lock, key, attempt, waits, terms)
    if not Queue.advance(lock, key) then return Answer.AGAIN end
    local waiter = lock.waiting > 0 and Queue.get(key)
    if waiter and Records.terms(waiter.terms).mode ~= terms.mode then
      return Answer.OTHER_MODE
    end

    if lock.waiting == 0 and Holders.admit(lock, terms) then
      return no_room_for_holder(lock) or Holders.encode(Locks.grant(lock, key, attempt, terms))
    elseif lock.first == key and #lock.holders < MAX_HOLDERS and Holders.admit(lock, terms) then
      local holder = Queue.claim(lock, waiter, attempt, terms)
      Queue.advance(lock)
      return Holders.encode(holder)
    end

    local is_next = (lock.waiting == 0 or lock.first == key) and Holders.admit_after_poll(lock, terms)
    if not waits then
      return is_next and Answer.AFTER_POLL or held(lock)
    elseif not waiter and lock.waiting >= MAX_WAITERS then
      return Answer.TOO_MANY_WAITERS
    elseif not waiter and not Meta.has_room() then
      return Answer.FULL
    end
    waiter = Queue.join(lock, waiter, key, attempt, terms)
    -- A call that shares a place may stand further ahead than its server thinks.
    return is_next and Answer.AFTER_POLL or queued(lock, #waiter.askers > 1)
  end

  Operations[1] = function(field, bytes, at)
    local key, attempt, waits, parent, packed_terms, next_at = unpack_from('<c16dBBc0Hc0', bytes, at)
    if Meta.paused then return Answer.RECOVERING, next_at end
    local lock, terms = Locks.open(field), Records.terms(packed_terms)
    local holder = Holders.find_active(lock, key)
    if holder then return repeat_grant(lock, holder, attempt, waits == 1, terms), next_at end
    if parent ~= '' then return reenter(lock, parent, key, attempt, terms), next_at end
    return take_turn(lock, key, attempt, waits == 1, terms), next_at
  end
end
