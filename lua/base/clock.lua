-- Shard time is Redis's clock plus an offset that takes its steps out. The contact clock runs only
-- while servers call, and measures silences and pauses.

local Clock = {}

-- Less than this may be drift, and is too little to hide a blackout.
local NOTICEABLE_STEP = 100000

function Clock.read(call)
  local meta = call.meta
  local time = redis.call('TIME')
  call.redis_time = time[1] * 1000000 + time[2]
  call.now = call.redis_time + meta.offset
  -- [clock-step] After a step back, time stands still instead, so that whatever was promised lasts.
  if call.now < meta.last_call then
    meta.offset = meta.offset + meta.last_call - call.now
    call.now = meta.last_call
    call.has_gone_back = true
  end
end

-- [clock-step] A step forward shows only on a server's own clock. Going back by it is safe, as leases
-- then last longer. The count keeps that from happening twice. A server that was counted gone may have
-- been suspended, so its word is not taken.
local function take_out_step(call)
  local meta, header, state = call.meta, call.header, call.me.state
  local is_witness = header.answered == 0 or state == State.LIVE or state == State.NEW or state == State.AWAITED
  if not is_witness or header.corrections ~= meta.corrections or header.earliest >= call.now then return end
  meta.offset = meta.offset + header.earliest - call.now
  meta.corrections = meta.corrections + 1
  call.now = header.earliest
  meta.last_call = math.min(meta.last_call, call.now)
  meta.contact_at = math.min(meta.contact_at, call.now)
  call.has_gone_back = true
end

-- Compares shard time with the sender's own clock.
function Clock.reconcile(call)
  if call.header.saw_step then take_out_step(call) end
  if call.header.earliest > call.now + NOTICEABLE_STEP then call.has_gone_back = true end
end

-- The contact clock follows the servers' estimates, which a step that is yet unknown cannot move.
function Clock.advance(call)
  local meta, header = call.meta, call.header
  local overshoot = header.earliest > call.now and header.earliest - call.now or 0
  call.earliest = header.earliest - overshoot
  call.vouched_at = header.vouched_at - overshoot
  local passed = call.earliest - meta.contact_at
  if passed > 0 then
    local longest = call.sender.longest_rest
    meta.contact = meta.contact + (passed < longest and passed or longest)
    meta.contact_at = call.earliest
  end
  meta.last_call = call.now
end

function Clock.full_pause_end(meta)
  return meta.began + meta.grace + Limit.MARGIN
end

-- [clock-step] A server that has just met the shard, or its epoch, may have met a clock that had
-- stepped. The others correct that before they sponsor it, or else within a full pause. Until then no
-- more time is believed to have passed than was measured.
function Clock.limit_belief(call)
  local meta = call.meta
  if call.me.state ~= State.LIVE or not call.may_time_out then call.vouched_at = 0 end
  if meta.contact < meta.opens_at then
    local measured = Clock.full_pause_end(meta) - (meta.opens_at - meta.contact)
    call.earliest = math.min(call.earliest, measured)
    call.vouched_at = math.min(call.vouched_at, measured)
  end
end

-- [token-floor] Shard time, or the last one plus one. Tokens, serials and the roster's versions are these.
function Clock.next_number(call)
  local number = call.meta.last_token + 1
  if number < call.now then number = call.now end
  call.meta.last_token = number
  return number
end

local SWEEP_INTERVAL = 900000

function Clock.is_sweep_due(call)
  local next_sweep = call.meta.next_sweep
  return next_sweep <= call.now or next_sweep > call.now + SWEEP_INTERVAL
end

function Clock.plan_sweep(call)
  call.meta.next_sweep = call.now + SWEEP_INTERVAL
end

return Clock
