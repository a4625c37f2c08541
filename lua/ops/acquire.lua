-- acquire: asks for a lock, keeps a place in its queue, or claims it from the head.
--   in:   Ask
--   out:  LEASE | HELD | QUEUED | RECOVERING | ANNOUNCING | LOST | FULL | OTHER_MODE | NOT_REENTRANT
--         | TOO_MANY_HOLDERS | TOO_MANY_WAITERS | AGAIN | AFTER_POLL
do
  -- The answer to a call that does not get the lock now. `is_next` says that nobody is ahead of it.
  local function refuse(lock, ask, is_next, keep_asking)
    local next_end = Holders.next_end(lock)
    if lock.unpruned then return Answer.AGAIN end
    if is_next and next_end <= 0 and not ask.has_polled then return Answer.AFTER_POLL end
    local refusal = pack_refusal({ holder = Holders.sample(lock), next_end = next_end, keep_asking = keep_asking })
    return ask.waits and ask.parent == '' and Answer.QUEUED or Answer.HELD, refusal
  end

  local function grant(lock, ask, terms, token)
    if Holders.is_full(lock) then return Answer.TOO_MANY_HOLDERS end
    if is_full then return Answer.FULL end
    return Answer.LEASE, Holders.grant(lock, ask.key, ask.attempt, terms, token)
  end

  -- The key holds the lock already: the call was repeated, or its batch ran twice.
  local function repeat_grant(lock, holder, ask, terms)
    if holder.mode ~= terms.mode then return Answer.OTHER_MODE end
    -- An entry that no server has spoken for may be from a snapshot older than later grants.
    local is_stale = holder.epoch ~= Meta.epoch and holder.serial == holder.token
    -- Restoring can bring back a released lease beside its successor.
    if not Holders.admit(lock, terms, holder, true)
      or (is_stale and holder.mode == Mode.EXCLUSIVE and Holders.count(lock) > 1)
    then
      return refuse(lock, ask, false, true)
    end
    if is_stale then
      -- It needs a new token. The first caller may still be working, so the new lease covers for the
      -- old, and by its age counts as one that came through the loss.
      local old = holder
      Holders.finish(lock, old, Mark.RELEASED, true)
      holder = unpack_record(Grants.record(old.key, 0, terms), 1)
      holder.expires, holder.span = max(holder.expires, old.expires), max(holder.span, old.span)
      holder.acquired = min(old.acquired, Meta.began - 1)
      Undo.forbid(holder)
      Holders.add(lock, holder)
    end
    local reserves = terms.reserve_for > 0
    Undo.claim(holder, ask.attempt, reserves)
    if holder.hold_until == 0 and not reserves and terms.min_hold > 0 then holder.hold_until = now + terms.min_hold end
    Holders.renew(lock, holder, reserves and terms.reserve_for or terms.ttl, terms.ttl)
    return Answer.LEASE, pack_record(holder)
  end

  local function reenter(lock, ask, terms)
    local parent = Holders.find(lock, (unpack_lease_key(ask.parent, 1)))
    if not (parent and Holders.is_active(parent)) then return Answer.LOST end
    if parent.mode ~= Mode.EXCLUSIVE then return Answer.NOT_REENTRANT end
    if not Holders.admit(lock, terms, parent) then return refuse(lock, ask) end
    return grant(lock, ask, terms, parent.token)
  end

  local function take_turn(lock, ask, terms)
    if not Queue.advance(lock, ask.key) then return Answer.AGAIN end
    local waiter = Queue.find(lock, ask.key)
    if waiter and Grants.terms(waiter.terms).mode ~= terms.mode then return Answer.OTHER_MODE end

    local is_next = lock.waiting == 0 or lock.first == ask.key
    if is_next and Holders.admit(lock, terms) then
      if not waiter then return grant(lock, ask, terms) end
      if not Holders.is_full(lock) then
        local record = Queue.claim(lock, waiter, ask.attempt, terms)
        Queue.advance(lock)
        return Answer.LEASE, record
      end
    end
    if not ask.waits then return refuse(lock, ask, is_next) end
    if not waiter and lock.waiting >= Limit.WAITERS then return Answer.TOO_MANY_WAITERS end
    if not waiter and is_full then return Answer.FULL end
    -- A call that shares a place may stand further ahead than its server thinks.
    return refuse(lock, ask, is_next, #Queue.join(lock, waiter, ask).askers > 1)
  end

  local function find_active(lock, key)
    if lock.crowd == 0 and not (lock.holder and lock.holder.key == key) then return end
    for _, holder in ipairs(Holders.with_key(lock, key)) do
      if Holders.is_active(holder) then return holder end
    end
  end

  local function acquire(field, ask)
    local lock, terms = Locks.open(field), Grants.terms(ask.terms)
    if terms.ttl > longest_ttl then
      -- It may wait for long, and must hold up no shorter call meanwhile.
      Queue.leave(lock, ask.key, ask.attempt)
      Queue.advance(lock)
      need_roll_call()
      return RollCall.refuse(terms.ttl)
    end
    local holder = find_active(lock, ask.key)
    if holder then return repeat_grant(lock, holder, ask, terms) end
    if ask.parent ~= '' then return reenter(lock, ask, terms) end
    return take_turn(lock, ask, terms)
  end

  Operations[Op.ACQUIRE] = { unpack = unpack_ask, run = acquire }
end
