-- [epoch] An epoch begins whenever the shard may have lost data, and it begins with a pause.

local Roster = require('roster/roster')

local Epoch = {}

local RESTORE_MARGIN = 1000000
-- How much longer than others a server may see a name's old address.
local RESOLVER_LAG = 30000000

function Epoch.full_pause(meta)
  return meta.grace + Limit.MARGIN
end

-- [pause] Makes the full pause long enough for a server with this grace.
function Epoch.cover(call, grace)
  local meta = call.meta
  if grace <= meta.grace then return end
  if meta.stage ~= Stage.OPEN then meta.opens_at = meta.opens_at + grace - meta.grace end
  meta.grace = grace
end

-- A server with very many leases keeps the shard paused until it has written them all back.
function Epoch.prolong_pause(call)
  call.meta.opens_at = math.max(call.meta.opens_at, call.meta.contact + RESTORE_MARGIN)
end

-- [mark] The URL's name has moved, so a server that has not reported may still be using the old primary.
function Epoch.note_move(call)
  local meta = call.meta
  if meta.url_move ~= Move.NONE then return end
  meta.url_move = Move.UNMARKED
  meta.old_in_use_until = meta.contact + RESOLVER_LAG
end

function Epoch.note_mark(call)
  local meta = call.meta
  if meta.url_move == Move.MARKED or meta.url_move == Move.TWICE then return end
  meta.old_in_use_until = meta.contact
  meta.url_move = Move.MARKED
end

local function may_have_moved(call, history)
  local meta, sender = call.meta, call.sender
  -- [number] A vendor's proxies need not move together.
  if sender.authority == Authority.NUMBERED then return meta.epoch > 0 and meta.history ~= history end
  return meta.address ~= '' and sender.address ~= '' and meta.address ~= sender.address
end

local function begin_after_move(call)
  local meta = call.meta
  meta.url_move = meta.url_move == Move.NONE and Move.UNMARKED or Move.TWICE
  meta.old_in_use_until = meta.contact + RESOLVER_LAG
  -- [mark] Nobody was running who could mark, and a newcomer may grant on the old primary at once.
  if Roster.is_deserted(call) then meta.opens_at = meta.old_in_use_until + Epoch.full_pause(meta) end
end

-- Enters a server from an earlier epoch, whose times are off by `shift`.
function Epoch.expect(call, member, shift)
  if Roster.is_running(member) or member.state == State.STOPPED then
    member.state = State.AWAITED
    Epoch.cover(call, member.grace)
  else
    member.stopped_at = math.min(member.stopped_at + shift, call.meta.began + Limit.MARGIN)
    if call.meta.has_lost_data then member.state = State.MISSING end
  end
  Roster.carry_over(call, member)
end

function Epoch.open(call)
  local meta = call.meta
  meta.stage = Stage.OPEN
  meta.is_complete = true
  meta.last_old_token = meta.last_token
end

function Epoch.begin(call, history, cause)
  local meta, sender = call.meta, call.sender
  local is_loss = cause ~= Cause.SILENCE and cause ~= Cause.UPGRADE
  local has_moved = may_have_moved(call, history)
  local shift = 0
  if is_loss then
    -- This may be another machine's clock. Shard time goes on from the latest that anyone knows.
    local known = math.max(meta.last_call, call.header.earliest)
    call.now = math.max(call.redis_time, known)
    meta.offset = call.now - call.redis_time
    shift = call.now - known
  end
  meta.has_lost_data = is_loss or (meta.has_lost_data and meta.stage ~= Stage.OPEN)
  -- Epochs rise, so a server can tell when a shard has gone back to an earlier one. The last term
  -- keeps two primaries whose clocks are behind from choosing the same number.
  meta.epoch = math.max(call.now, meta.epoch, sender.epoch) + 1 + sender.server % 1000
  meta.version = Limit.FORMAT_VERSION
  -- [mark] A move that is still being waited out outlasts a further loss.
  if meta.stage == Stage.OPEN or meta.url_move == Move.MARKED then meta.url_move = Move.NONE end
  if meta.url_move == Move.UNMARKED and meta.history ~= history then meta.url_move = Move.TWICE end
  meta.stage = Stage.PAUSED
  meta.cause = cause
  meta.history = history
  meta.authority = sender.authority
  meta.address = sender.address
  meta.left_until = 0
  meta.is_complete = false
  meta.pruned_at = 0
  meta.began = call.now
  meta.last_call = call.now
  meta.contact_at = call.now
  meta.grace = sender.grace
  meta.opens_at = math.max(meta.contact + Epoch.full_pause(meta), meta.url_move ~= Move.NONE and meta.opens_at or 0)
  -- This batch may be the last before a blackout, so no time counts as covered yet.
  meta.covered_until = 0
  meta.gap_start = 0
  meta.gap_end = 0
  meta.gap_contact = 0
  meta.sweep_cursor = '0'
  meta.next_sweep = call.now

  if has_moved and is_loss then begin_after_move(call) end
  Roster.rebuild(call)
  for _, member in ipairs(Roster.snapshot(call)) do Epoch.expect(call, member, shift) end
  if cause == Cause.EMPTY and sender.is_new_redis then
    meta.opens_at = meta.contact
    Epoch.open(call)
  end
end

return Epoch
