-- The holders of one lock, and who may join them.

local Holders = {}
do
  function Holders.decode(bytes, at)
    local mode, marks, key, serial, token, attempt, acquired, expires, hold_until, epoch, audience,
      ttl_ms, limit, details, next_at = unpack_from(RECORD, bytes, at)
    return {
      mode = mode, marks = marks, key = key, serial = serial, token = token, attempt = attempt,
      acquired = acquired, expires = expires, hold_until = hold_until, epoch = epoch,
      audience = audience, ttl_ms = ttl_ms, limit = limit, details = details,
    }, next_at
  end

  function Holders.encode(h)
    return pack(RECORD, h.mode, h.marks, h.key, h.serial, h.token, h.attempt, h.acquired, h.expires,
      h.hold_until, h.epoch, h.audience, h.ttl_ms, h.limit, #h.details, h.details)
  end

  function Holders.encode_all(holders)
    if #holders == 0 then return '' end
    local records = {}
    for i = 1, #holders do records[i] = Holders.encode(holders[i]) end
    return table.concat(records)
  end

  -- When the holder stops keeping the lock taken.
  function Holders.ends(holder)
    if holder.marks >= RELEASED or holder.hold_until > holder.expires then
      return holder.hold_until
    end
    return holder.expires
  end

  function Holders.is_active(holder)
    return holder.marks == 0 and holder.expires > now
  end

  function Holders.mark(holder, marks)
    holder.marks = bit.bor(holder.marks, marks)
  end

  -- The sending server is about to report this lease, so nobody may withdraw it any more.
  function Holders.confirm(holder, attempt)
    if holder.attempt ~= attempt or holder.epoch ~= Meta.epoch then holder.attempt = 0 end
    if holder.audience ~= Batch.server then holder.audience = Notes.EVERYONE end
    holder.epoch = Meta.epoch
  end

  function Holders.find(lock, key, serial)
    local holders = lock.holders
    for i = 1, #holders do
      if holders[i].serial == serial and holders[i].key == key then return holders[i] end
    end
  end

  function Holders.find_active(lock, key)
    for _, holder in ipairs(lock.holders) do
      if holder.key == key and Holders.is_active(holder) then return holder end
    end
  end

  local function has_room(holders, lapsed, terms, own_token)
    local others, limit, live = 0, terms.limit, #holders
    for i = 1, live + #lapsed do
      local holder = holders[i] or lapsed[i - live]
      if holder.token ~= own_token then
        if terms.mode == EXCLUSIVE or holder.mode ~= terms.mode then return false end
        others = others + 1
        if holder.limit < limit then limit = holder.limit end
      end
    end
    Batch.work = Batch.work + others / 8
    return terms.mode ~= SEMAPHORE or others < limit
  end

  -- Whether the modes and limits let one more in, beside all holders but those of `own_token`.
  function Holders.admit(lock, terms, own_token)
    return has_room(lock.holders, lock.lapsed, terms, own_token)
  end

  -- Whether they would, once a poll has confirmed the expiries so far.
  function Holders.admit_after_poll(lock, terms)
    return #lock.lapsed > 0 and has_room(lock.holders, {}, terms)
  end

  -- How long until the next holder drops out unless it renews.
  function Holders.next_end_us(lock)
    local POLL_US = 20000
    local soonest = #lock.lapsed > 0 and POLL_US or 2 ^ 52
    Batch.work = Batch.work + #lock.holders / 8
    for _, holder in ipairs(lock.holders) do
      soonest = math.min(soonest, Holders.ends(holder) - now)
    end
    return soonest
  end

  -- Any holder's record, to name in a refusal.
  function Holders.sample(lock)
    local holder = lock.holders[1] or lock.lapsed[1]
    return holder and Holders.encode(holder) or ''
  end
end
