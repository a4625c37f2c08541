-- The holders of one lock, and who may join them. One is in the lock's own field, as `lock.holder`,
-- and any others are in its Crowd.

Holders = {}
do
  -- When the holder stops keeping the lock taken.
  function Holders.ends(holder)
    if holder.marks >= Mark.RELEASED then return holder.hold_until end
    local ends = holder.expires > holder.hold_until and holder.expires or holder.hold_until
    if Meta.stage ~= Stage.OPEN then return max(ends, now + Limit.MARGIN) end
    if holder.serial > Meta.last_old_token and holder.acquired >= Meta.began then return ends end
    -- It came through a loss, so it may have been renewed where no record survives: for the grace by
    -- a newcomer, or for its whole span by a server that is missing.
    return max(ends, Meta.full_pause_end, min(Meta.missing_until, Meta.began + Limit.MARGIN + holder.span))
  end

  -- A lease that has run out since this primary was last vouched for may have been renewed by a
  -- successor that was named in between. It stays in the way until a later poll has shown otherwise.
  function Holders.is_over(holder)
    local ends = Holders.ends(holder)
    return ends == 0 or ends + Limit.CLOCK_TOLERANCE <= vouched_at
  end

  function Holders.is_active(holder)
    return holder.marks == 0 and holder.expires > now
  end

  -- Takes in a record that has just been read, and says whether it is still in the way.
  function Holders.review(lock, holder)
    if holder.expires > now + holder.span then
      -- It was renewed between a step of the clock and its correction.
      holder.expires = now + holder.span
    elseif not Holders.is_over(holder) then
      return true
    end
    return Holders.save(lock, holder)
  end

  -- Call it after every change. False if the holder is over, and so has been removed.
  function Holders.save(lock, holder)
    local is_over = Holders.is_over(holder)
    lock.news = lock.news or is_over
    if holder == lock.holder then
      lock.dirty, lock.holder, lock.record = true, not is_over and holder, false
    elseif is_over then
      Crowd.remove(lock, holder)
    else
      Crowd.put(lock, holder)
    end
    return not is_over
  end

  -- `record` is the holder packed, if that is at hand.
  function Holders.add(lock, holder, record)
    lock.dirty, lock.news = true, true
    if lock.holder then Crowd.add(lock, holder) else lock.holder, lock.record = holder, record or false end
    return holder
  end

  function Holders.grant(lock, key, attempt, terms, token)
    local record = Grants.record(key, attempt, terms, token)
    Holders.add(lock, unpack_record(record, 1), record)
    return record
  end

  function Holders.count(lock)
    return lock.crowd + (lock.holder and 1 or 0)
  end

  function Holders.find(lock, lease)
    local holder = lock.holder
    if holder and holder.serial == lease.serial and holder.key == lease.key then return holder end
    return lock.crowd > 0 and Crowd.get(lock, pack_lease_key(lease))
  end

  function Holders.with_key(lock, key)
    local found = lock.crowd > 0 and Crowd.with_key(lock, key) or {}
    if lock.holder and lock.holder.key == key then found[#found + 1] = lock.holder end
    return found
  end

  -- The sender is about to report this lease, and so will remember it.
  function Holders.confirm(holder)
    if holder.confirmer ~= Sender.server then holder.confirmer = Limit.EVERYONE end
    holder.epoch = Meta.epoch
  end

  -- Never shortens. A copy must know the span, as it blocks for that long if it misses a renewal.
  function Holders.renew(lock, holder, length, span)
    holder.expires = max(holder.expires, now + length)
    if span > holder.span then
      holder.span = span
      if holder.keeper ~= 0 then Notes.send(holder.keeper, NoteKind.KEEP, lock.field, 0, 0, pack_record(holder)) end
    end
    Holders.confirm(holder)
    Holders.save(lock, holder)
  end

  -- Marks a lease, and tells the other servers that remember it. `at_once` waives its min_hold.
  function Holders.finish(lock, holder, marks, at_once)
    holder.marks, lock.news = bit.bor(holder.marks, marks), true
    if at_once then holder.hold_until = 0 end
    local confirmer, keeper = holder.confirmer, holder.keeper
    -- The sender knows of a plain release from its answer.
    local tells_sender = at_once or marks ~= Mark.RELEASED
    if tells_sender or confirmer ~= Sender.server or keeper ~= 0 then
      local record, told = pack_record(holder), { [confirmer] = true }
      if keeper ~= 0 and confirmer ~= Limit.EVERYONE then told[keeper] = true end
      told[Sender.server] = tells_sender or nil
      for server in pairs(told) do Notes.send(server, NoteKind.ENDED, lock.field, 0, 0, record) end
    end
    Holders.save(lock, holder)
  end

  local function conflicts(group, terms, own)
    if own and group.token == own.token then return false end
    return terms.mode == Mode.EXCLUSIVE or group.mode ~= terms.mode
  end

  local function has_room(lock, terms, own, is_in)
    local holder, limit = lock.holder, terms.limit
    if holder then
      if conflicts(holder, terms, own) then return false end
      if holder.limit < limit then limit = holder.limit end
    end
    if lock.crowd > 0 then
      for _, group in ipairs(Crowd.groups(lock)) do
        if conflicts(group, terms, own) then return false end
        if group.limit < limit then limit = group.limit end
      end
    end
    return terms.mode ~= Mode.SEMAPHORE or Holders.count(lock) - (is_in and 1 or 0) < limit
  end

  -- Whether the modes and limits let one more in. Leases with the token of `own` are no obstacle,
  -- and `is_in` says that it is counted among the holders already.
  function Holders.admit(lock, terms, own, is_in)
    if has_room(lock, terms, own, is_in) then return true end
    return lock.crowd > 0 and Crowd.prune(lock) and has_room(lock, terms, own, is_in)
  end

  -- Whether a later grant has conflicted with it. Restoring brings such leases together.
  function Holders.is_superseded(lock, holder)
    if lock.crowd == 0 or holder.serial > Meta.last_old_token then return false end
    if lock.holder and lock.holder.token > holder.token and conflicts(lock.holder, holder) then return true end
    for _, group in ipairs(Crowd.groups(lock)) do
      if group.newest > holder.token and conflicts(group, holder) then return true end
    end
  end

  function Holders.is_over_limit(lock, permit)
    return not has_room(lock, permit, nil, true)
  end

  function Holders.is_full(lock)
    if Holders.count(lock) >= Limit.HOLDERS then Crowd.prune(lock) end
    return Holders.count(lock) >= Limit.HOLDERS
  end

  -- How long until the next holder may drop out; 0 or less if that only waits for a poll.
  function Holders.next_end(lock)
    local soonest = lock.crowd > 0 and lock.due or 2 ^ 52
    if lock.holder then soonest = min(soonest, Holders.ends(lock.holder)) end
    return soonest - now
  end

  -- Any holder's record, to name in a refusal.
  function Holders.sample(lock)
    if lock.holder then return lock.record or pack_record(lock.holder) end
    return lock.crowd > 0 and Crowd.sample(lock) or ''
  end
end
