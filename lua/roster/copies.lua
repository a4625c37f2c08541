-- [roll-call] In a pause, each server brings its copy of the roster, and the shard takes in all of them.

local Epoch = require('roster/epoch')
local Roster = require('roster/roster')
local Member = require('layouts/Member')

local Copies = {}

-- The later word on a server counts. One that the roster lacks is added, unless some source that knew
-- the same entry has dropped it since.
local function take_in(call, copied, shift)
  local known = Roster.find(call, copied.id)
  if known and Roster.has_joined(call, known) then return end
  local is_later = copied.since > (known and known.since or call.meta.settled)
  if is_later then
    Epoch.expect(call, copied, shift)
  elseif known and known.since == copied.since and copied.stopped_at + shift < known.stopped_at then
    -- Neither time is too early, so the earlier one holds.
    known.stopped_at = copied.stopped_at + shift
    Roster.carry_over(call, known)
  end
end

function Copies.merge(call, join)
  local is_listed, at = {}, 1
  while at <= #join.roster do
    local copied
    copied, at = Member.unpack(join.roster, at)
    is_listed[copied.id] = true
    if copied.id ~= call.sender.server then take_in(call, copied, call.now - join.as_of) end
  end
  -- [settled] The copy's epoch had every entry up to `settled`. So one that it lacks was dropped.
  for _, member in ipairs(Roster.snapshot(call)) do
    local was_dropped = member.since <= join.settled and not is_listed[member.id]
    if was_dropped and not Roster.has_joined(call, member) then Roster.remove(call, member) end
  end
  call.meta.settled = math.max(call.meta.settled, join.settled)
end

return Copies
