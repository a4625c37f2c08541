-- Shard time is Redis's clock plus an offset that takes its steps out. The contact clock runs only
-- while servers call, and measures silences and pauses.

local Clock = {}
local SWEEP_INTERVAL = 900000

local last_second, last_second_start -- turning text into a number is dear

function Clock.read()
  local time = call('TIME')
  if time[1] ~= last_second then last_second, last_second_start = time[1], time[1] * 1000000 end
  redis_time = last_second_start + time[2]
  now = redis_time + Meta.offset
  -- A step back: time stands still instead, so that whatever was promised lasts.
  if now < Meta.last_call then
    need_roll_call()
    Meta.offset, now = Meta.offset + Meta.last_call - now, Meta.last_call
  end
end

-- The contact clock follows the servers' estimates, which a step that is yet unknown cannot move.
function Clock.advance()
  if earliest > now then vouched_at, earliest = max(0, vouched_at + now - earliest), now end
  local meta = Meta
  local contact, passed = meta.contact, earliest - meta.contact_at
  if passed > 0 then
    contact = contact + (passed < Sender.longest_gap and passed or Sender.longest_gap)
    meta.contact, meta.contact_at = contact, earliest
  end
  if contact < meta.opens_at then
    -- A server that has just met the epoch may have met a clock that had stepped. Until the others
    -- have had a full pause to correct it, no more time is believed to have passed than was measured.
    local measured = meta.full_pause_end - (meta.opens_at - contact)
    earliest, vouched_at = min(earliest, measured), min(vouched_at, measured)
  end
  meta.last_call = now
  return contact
end

function Clock.is_sweep_due()
  return Meta.next_sweep <= now or Meta.next_sweep > now + SWEEP_INTERVAL
end
