-- [gap] A gap is a stretch in which no server was in touch with the shard. It may have been a blackout,
-- in which servers renewed leases by themselves, so nothing times out for a while after it:
-- locks/lifetime.lua holds up leases, and roster/roll_call.lua the pause and a server's silence.

local Gaps = {}

local function record(call, ended_ago)
  local meta = call.meta
  local start = meta.covered_until
  -- A server may have gone from one blackout into the next, so gaps that are close count as one. It
  -- cannot do so for longer than Limit.BLACKOUT.
  if meta.gap_end > 0 and start < meta.gap_end + meta.grace + Limit.MARGIN then
    start = math.max(math.min(meta.gap_start, start), start - Limit.BLACKOUT - Limit.MARGIN)
  end
  meta.gap_start = start
  meta.gap_end = math.min(math.max(meta.gap_end, call.now - ended_ago), call.now)
  meta.gap_contact = math.max(meta.gap_contact, meta.contact - ended_ago)
end

-- Shard time has lost some time, in which a gap could hide.
function Gaps.assume_one(call)
  call.meta.covered_until = math.min(call.meta.covered_until, call.now)
  record(call, 0)
end

-- A newcomer has been in touch only briefly, which says nothing about the others. It leaves the
-- question to them for as long as they may take to call, and meanwhile times nothing out.
function Gaps.look_for_one(call)
  local meta, in_touch_for = call.meta, call.header.in_touch_for
  call.may_time_out = call.me.state == State.LIVE or in_touch_for >= Limit.PRESENCE
  if not call.may_time_out then return end
  if call.now - in_touch_for > meta.covered_until + Limit.VOUCH then record(call, in_touch_for) end
  if meta.covered_until < call.vouched_at then meta.covered_until = call.vouched_at end
end

-- Every server had left in good order, so nobody has renewed anything meanwhile.
function Gaps.rule_out(call)
  call.meta.covered_until = call.now
end

return Gaps
