-- The one gate that every grant passes, and what a caller is told that it turns away.

local Claims = require('roster/claims')
local RollCall = require('roster/roll_call')
local Roster = require('roster/roster')
local Upkeep = require('roster/upkeep')
local Member = require('layouts/Member')
local Obstacle = require('layouts/Obstacle')
local Wait = require('layouts/Wait')

local Gate = {}

-- [pause] [sponsor]
function Gate.may_grant(call)
  return call.meta.stage == Stage.OPEN and call.me.state == State.LIVE
end

-- [mark] While a server may be granting on the old primary, a lease runs out there whatever is renewed here.
function Gate.may_renew(call)
  local meta = call.meta
  if meta.stage == Stage.OPEN or meta.url_move == Move.NONE then return true end
  return meta.contact >= meta.old_in_use_until or #RollCall.awaited(call) == 0
end

-- Whether a lease of this lock that is not here may yet be written back.
function Gate.expects_leases(call, field)
  return call.meta.stage ~= Stage.OPEN or Claims.in_the_way(call, field) ~= nil
end

local function wait(reason, left, servers, obstacle)
  return Answer.RECOVERING, Wait.pack({
    reason = reason,
    left = math.max(left, 0),
    count = #servers,
    first = servers[1] and Member.pack(servers[1]) or '',
    obstacle = obstacle and Obstacle.pack(obstacle) or '',
  })
end

function Gate.wait_for_pause(call)
  return wait(Reason.PAUSE, RollCall.full_pause_ends(call) - call.meta.contact, RollCall.awaited(call))
end

function Gate.wait_for_claim(call, obstacle)
  return wait(Reason.MISSING, obstacle.ends - call.earliest, { (Roster.find(call, obstacle.server)) }, obstacle)
end

-- The answer to a call that waits for other servers to see the sender, or its claims.
function Gate.wait_for_others(call)
  if call.meta.stage ~= Stage.OPEN then return Gate.wait_for_pause(call) end
  local _, last = Upkeep.seen_by_all(call, call.me)
  return wait(Reason.ANNOUNCING, last and Upkeep.silent_at(call, last) - call.meta.contact or 0, { last })
end

-- The answer to the renewal of a lease that somebody may yet write back.
function Gate.wait_for_write_back(call, field)
  if call.meta.stage ~= Stage.OPEN then return Gate.wait_for_pause(call) end
  local obstacle = Claims.in_the_way(call, field)
  if obstacle then return Gate.wait_for_claim(call, obstacle) end
  return wait(Reason.PAUSE, call.meta.gap_end + call.meta.grace - call.now, {})
end

return Gate
