-- The record of one lease, and the terms that it is made from.

local EXCLUSIVE, SEMAPHORE = 1, 3
local REVOKED, RELEASED = 1, 2

-- `key` comes from the retry secret and `serial` from the token counter; together they name a
-- lease. `attempt` is the only call that has seen the grant, or 0. `audience` is the only server
-- that has confirmed it, or EVERYONE.
--
-- mode, marks, key, serial, token, attempt; then what is alike in a batch's grants on equal terms:
-- acquired, expires, hold_until, epoch, audience, ttl_ms, limit, details
local RECORD = '<BBc16ddddddddI4I4Hc0'

local Records = {}
do
  local known_terms = {}

  -- What an Acquire asks for. `term_ms` is how long the grant lasts, which for a lock that
  -- AcquireAll only reserves is less than its ttl.
  function Records.terms(bytes)
    local terms = known_terms[bytes]
    if terms then return terms end
    local mode, limit, ttl_ms, term_ms, min_hold_ms, details = unpack_from('<BI4I4I4I4Hc0', bytes)
    local expires, hold_until = now + term_ms * 1000, min_hold_ms > 0 and now + min_hold_ms * 1000 or 0
    terms = {
      bytes = bytes, mode = mode, limit = limit, expires = expires, hold_until = hold_until,
      record_end = pack('<dddddI4I4Hc0', now, expires, hold_until, Meta.epoch, Batch.server,
        ttl_ms, limit, #details, details),
    }
    known_terms[bytes] = terms
    return terms
  end

  -- Only a re-entry brings a token.
  function Records.new(key, attempt, terms, token)
    local serial = Meta.next_token()
    return pack('<BBc16dddc0', terms.mode, 0, key, serial, token or serial, attempt, terms.record_end)
  end
end
