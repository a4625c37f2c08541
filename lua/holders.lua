-- The holders of one lock: their records, and who may join them.

local EXCLUSIVE, SEMAPHORE = 1, 3
local REVOKED, RELEASED = 1, 2

local Holders = {}
do
  -- `key` comes from the retry secret and `serial` from the token counter; together they name
  -- a lease. `attempt` is the only call that has seen the grant, or 0. `audience` is the only
  -- server that has confirmed it, or EVERYONE.
  local FORMAT = '<BBc16ddddddddI4I4Hc0'

  function Holders.decode(bytes, at)
    local mode, marks, key, serial, token, acquired, expires, hold_until, epoch, attempt, audience,
      ttl_ms, limit, details, next_at = unpack_from(FORMAT, bytes, at)
    return {
      mode = mode, marks = marks, key = key, serial = serial, token = token, acquired = acquired,
      expires = expires, hold_until = hold_until, epoch = epoch, attempt = attempt,
      audience = audience, ttl_ms = ttl_ms, limit = limit, details = details,
    }, next_at
  end

  -- Reads a lock's value without building tables, if it is one unmarked record and no more.
  function Holders.peek_sole(bytes)
    if bytes:byte() == 0 then return nil end
    local _, marks, key, serial, _, _, expires, hold_until, _, _, audience, _, _, length, at =
      unpack_from('<BBc16ddddddddI4I4H', bytes)
    if marks == 0 and at + length > #bytes then return key, serial, expires, hold_until, audience end
  end

  function Holders.encode(h)
    return pack(FORMAT, h.mode, h.marks, h.key, h.serial, h.token, h.acquired, h.expires,
      h.hold_until, h.epoch, h.attempt, h.audience, h.ttl_ms, h.limit, #h.details, h.details)
  end

  function Holders.encode_all(holders)
    if #holders == 0 then return '' end
    local records = {}
    for i = 1, #holders do records[i] = Holders.encode(holders[i]) end
    return table.concat(records)
  end

  -- What an Acquire asks for. `term_ms` is how long the grant lasts, which for a lock that
  -- AcquireAll only reserves is less than its ttl.
  function Holders.decode_terms(bytes)
    local mode, limit, ttl_ms, term_ms, min_hold_ms, details = unpack_from('<BI4I4I4I4Hc0', bytes)
    return {
      mode = mode, limit = limit, ttl_ms = ttl_ms, term_ms = term_ms, min_hold_ms = min_hold_ms,
      details = details,
    }
  end

  function Holders.hold_until(terms)
    return terms.min_hold_ms > 0 and now + terms.min_hold_ms * 1000 or 0
  end

  -- The record of a new lease. Only a re-entry brings a token.
  function Holders.new_record(key, attempt, terms, token)
    local serial = Meta.next_token()
    return pack(FORMAT, terms.mode, 0, key, serial, token or serial, now,
      now + terms.term_ms * 1000, Holders.hold_until(terms), Meta.epoch, attempt, Batch.server,
      terms.ttl_ms, terms.limit, #terms.details, terms.details)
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
