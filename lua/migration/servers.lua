-- The servers of earlier releases on the roster. Each had a reach: the longest ttl that it might confirm,
-- on any lock. That is a claim on the empty prefix.

local Roster = require('roster/roster')
local Claim = require('layouts/Claim')
local Member = require('layouts/Member')

local Servers = {}

-- Stands for all servers of release 0.1.0, which had no roster.
local UNLISTED = 1

function Servers.enter(call, id, state, grace, reach, stopped_at, about)
  local member = Member.unpack(Blank.MEMBER, 1)
  member.id = id
  member.grace = grace
  member.stopped_at = stopped_at
  member.about = about
  -- The new servers' pauses may be shorter than the old one's grace.
  if reach > math.min(grace, call.sender.grace) then
    member.claims = Claim.pack({ prefix = '', shortest = 0, longest = Limit.NAME_BYTES, length = reach, extra = '' })
  end
  Roster.move(call, member, state)
end

function Servers.stand_in_for_unlisted(call, holders)
  local known = Roster.find(call, UNLISTED)
  local reach = known and known.claims ~= '' and Claim.unpack(known.claims, 1).length or 0
  local longest = reach
  for _, holder in ipairs(holders) do longest = math.max(longest, holder.span, holder.hold_until - call.now) end
  if longest > math.max(reach, call.sender.grace) then
    Servers.enter(call, UNLISTED, State.GONE, call.sender.grace, longest, call.now, 'any\n0.1.0')
  end
end

return Servers
