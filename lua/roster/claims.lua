-- [claim] A server confirms a lease or a min_hold beyond the grace only under one of its claims. While
-- it is MISSING, nobody knows which of those locks it has granted, so its claims keep out every caller.
-- The field `missing` lists them.

local Clock = require('base/clock')
local Fields = require('base/fields')
local Claim = require('layouts/Claim')
local Obstacle = require('layouts/Obstacle')

local Claims = {}

local function list_of(layout, bytes)
  local list, at = {}, 1
  while at <= #bytes do list[#list + 1], at = layout.unpack(bytes, at) end
  return list
end

-- When all that a server that is not running has confirmed under its claims has ended.
function Claims.last_end(member)
  local last = 0
  for _, claim in ipairs(list_of(Claim, member.claims)) do
    last = math.max(last, member.stopped_at + claim.length)
  end
  return last
end

function Claims.sum_up(call, members)
  local meta, obstacles = call.meta, {}
  meta.claims_until = 0
  for _, member in ipairs(members) do
    for _, claim in ipairs(member.state == State.MISSING and list_of(Claim, member.claims) or {}) do
      -- [unseen-renewal] A newcomer may have renewed such a lease just before the loss.
      local ends = math.max(member.stopped_at + claim.length, Clock.full_pause_end(meta))
      obstacles[#obstacles + 1] = Obstacle.pack({
        server = member.id, ends = ends, prefix = claim.prefix, shortest = claim.shortest, longest = claim.longest,
      })
      meta.claims_until = math.max(meta.claims_until, ends)
    end
  end
  Fields.set(call, 'missing', #obstacles > 0 and table.concat(obstacles))
  call.missing_claims = false
end

local function covers(obstacle, field)
  local bytes = #field - #Tag.LOCK
  return obstacle.shortest <= bytes and bytes <= obstacle.longest
    and field:sub(#Tag.LOCK + 1, #Tag.LOCK + #obstacle.prefix) == obstacle.prefix
end

-- The claim that keeps callers from this lock for longest, if any does.
function Claims.in_the_way(call, field)
  if call.earliest >= call.meta.claims_until then return nil end
  if not call.missing_claims then call.missing_claims = list_of(Obstacle, Fields.get(call, 'missing') or '') end
  local longest
  for _, obstacle in ipairs(call.missing_claims) do
    if obstacle.ends > (longest and longest.ends or call.earliest) and covers(obstacle, field) then
      longest = obstacle
    end
  end
  call.work = call.work + #call.missing_claims / 4
  return longest
end

return Claims
