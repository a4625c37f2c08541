-- What time does to the roster of an open shard.

local Clock = require('base/clock')
local Claims = require('roster/claims')
local Roster = require('roster/roster')

local Upkeep = {}

-- [standing] [gap] On the contact clock, when a server has lost its standing and its short leases have
-- ended, unless it calls again.
function Upkeep.silent_at(call, member)
  local heard = Roster.contact_of(call, member.id).heard
  return math.max(heard, call.meta.gap_contact) + member.grace + Limit.MARGIN
end

-- Whether a server that is not running leaves nothing that anybody must know of.
local function is_needless(call, member)
  if member.claims == '' and member.state == State.MISSING then return true end
  -- [late-batch] Its Contact turns away the batches that are still on their way.
  local needed_until = math.max(Claims.last_end(member), member.stopped_at + Limit.TIMEOUT)
  if member.state == State.MISSING then needed_until = math.max(needed_until, Clock.full_pause_end(call.meta)) end
  return call.vouched_at >= needed_until
end

local function age(call, member)
  if Roster.is_running(member) then
    if call.meta.contact < Upkeep.silent_at(call, member) then return end
    member.stopped_at = call.now - member.grace
    Roster.move(call, member, State.GONE)
    if member.claims == '' then Roster.remove(call, member) end
  elseif member.state == State.STOPPED then
    if call.vouched_at >= member.quiet_at then Roster.move(call, member, State.GONE) end
  elseif is_needless(call, member) then
    Roster.remove(call, member)
  end
end

-- The latest version of the roster that every running server but `except` has seen, and who is last.
function Upkeep.seen_by_all(call, except)
  local version, last = call.meta.roster_version, nil
  for _, member in ipairs(Roster.all(call)) do
    local seen = Roster.contact_of(call, member.id).seen
    if member ~= except and Roster.is_running(member) and seen < version then
      version = seen
      last = member
    end
  end
  return version, last
end

function Upkeep.count_the_silent_gone(call)
  if not call.may_time_out then return end
  for _, member in ipairs(Roster.snapshot(call)) do
    if member ~= call.me and Roster.is_running(member) then age(call, member) end
  end
end

function Upkeep.tidy(call)
  if not call.may_time_out then return end
  for _, member in ipairs(Roster.snapshot(call)) do
    if member ~= call.me then age(call, member) end
  end
  -- [settled] A shard that had been rolled back would have been found out by one of those who have seen it.
  call.meta.settled = math.max(call.meta.settled, (Upkeep.seen_by_all(call)))
end

return Upkeep
