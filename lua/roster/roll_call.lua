-- [roll-call] How a server comes to grant: it joins the epoch, writes its leases back, reports, and
-- finds a sponsor. And how the pause ends.

local Claims = require('roster/claims')
local Copies = require('roster/copies')
local Epoch = require('roster/epoch')
local Gaps = require('roster/gaps')
local Roster = require('roster/roster')
local Upkeep = require('roster/upkeep')
local Join = require('layouts/Join')

local RollCall = {}

-- [standing] The server judges its standing by its own clock, which may have stood still, so Redis's
-- must agree.
local function has_standing(call, join)
  return join.has_standing and call.redis_time - join.vouched_at < call.sender.grace
end

local function join_epoch(call)
  local meta, contact = call.meta, call.contact
  contact.epoch = meta.epoch
  contact.seen = 0
  contact.announced = 0
  contact.claims = 0
  contact.offer = 0
  contact.has_reported = false
  contact.has_standing = false
  if meta.stage == Stage.OPEN or call.header.join == '' then return end
  local join = Join.unpack(call.header.join, 1)
  Copies.merge(call, join)
  if join.has_moved then Epoch.note_move(call) end
  contact.has_standing = has_standing(call, join)
  if contact.has_standing then meta.is_complete = true end
end

-- On an open shard, a MISSING server stays so until it has written its leases back. A pause awaits it like
-- any other, as it may have come back and granted since that was recorded.
local function must_enrol(call)
  if call.me.state == State.MISSING then return call.meta.stage ~= Stage.OPEN end
  return not Roster.is_running(call.me)
end

local function enrol(call)
  local meta, me, sender = call.meta, call.me, call.sender
  -- So it is missing again if it does not report.
  if me.state == State.MISSING then meta.has_lost_data = true end
  if meta.stage == Stage.OPEN and Roster.is_deserted(call) then
    Gaps.rule_out(call)
    meta.opens_at = math.min(meta.opens_at, meta.contact)
  end
  me.id = sender.server
  me.grace = sender.grace
  me.about = sender.about
  me.is_forgotten = false
  call.contact.announced = 0
  call.contact.claims = 0
  Epoch.cover(call, me.grace)
  Roster.move(call, me, State.AWAITED)
end

-- The sender leaves its claims out once it has seen that they are here.
local function take_claims(call)
  local header, me = call.header, call.me
  if not header.has_claims then return end
  call.contact.claims = header.claims_revision
  if me.claims == header.claims then return end
  me.claims = header.claims
  if header.adds_claims then Roster.update(call, me) else Roster.update_quietly(call, me) end
end

-- One that has kept its standing needs no new sponsor.
local function report(call)
  local contact = call.contact
  local keeps_place = contact.has_standing and call.me.state == State.AWAITED
  contact.has_reported = true
  contact.has_standing = false
  Roster.move(call, call.me, keeps_place and State.LIVE or State.NEW)
end

function RollCall.awaited(call)
  local awaited = {}
  for _, member in ipairs(Roster.all(call)) do
    if member.state == State.AWAITED then awaited[#awaited + 1] = member end
  end
  return awaited
end

-- [pause] [gap] [mark] On the contact clock, when the short leases of those who have not reported have ended.
function RollCall.full_pause_ends(call)
  local meta = call.meta
  local last_word = meta.gap_contact
  if meta.url_move ~= Move.NONE and #RollCall.awaited(call) > 0 then
    last_word = math.max(last_word, meta.old_in_use_until)
  end
  return math.max(meta.opens_at, last_word + Epoch.full_pause(meta))
end

local function give_up_on(call, member)
  local meta = call.meta
  member.stopped_at = meta.url_move == Move.NONE and meta.began + Limit.MARGIN or call.now - meta.grace
  Roster.move(call, member, meta.has_lost_data and State.MISSING or State.GONE)
  if member.claims == '' and member ~= call.me then Roster.remove(call, member) end
end

local function try_to_open(call)
  local awaited = RollCall.awaited(call)
  local have_all_reported = call.meta.is_complete and #awaited == 0
  local is_over = call.may_time_out and call.meta.contact >= RollCall.full_pause_ends(call)
  if not (have_all_reported or is_over) then return end
  for _, member in ipairs(awaited) do give_up_on(call, member) end
  Epoch.open(call)
  Roster.rebuild(call)
end

-- [sponsor] In a later pause the sponsor is awaited, and brings the newcomer on its copy.
local function has_sponsor(call)
  for _, member in ipairs(Roster.all(call)) do
    if member.state == State.LIVE and Roster.contact_of(call, member.id).seen >= call.contact.enrolled then
      return true
    end
  end
  return Upkeep.seen_by_all(call, call.me) >= call.contact.enrolled
end

function RollCall.attend(call)
  local meta, me, contact = call.meta, call.me, call.contact
  if contact.epoch ~= meta.epoch then join_epoch(call) end
  if must_enrol(call) then enrol(call) end
  -- The claims of a MISSING server stand for leases that it has yet to write back.
  if me.state ~= State.MISSING or call.header.has_restored then take_claims(call) end
  if call.header.has_restored and (me.state == State.AWAITED or me.state == State.MISSING) then
    report(call)
    contact.enrolled = me.since
  end

  if meta.stage ~= Stage.OPEN then
    if call.header.has_marked then Epoch.note_mark(call) end
    try_to_open(call)
  end
  if meta.stage == Stage.OPEN then
    Upkeep.count_the_silent_gone(call)
    if me.state == State.NEW and has_sponsor(call) then Roster.move(call, me, State.LIVE) end
    -- [claim] Only a server that has every one of them on its copy is a witness of the sender's claims.
    if me.state == State.LIVE then
      contact.announced = math.max(contact.announced, (Upkeep.seen_by_all(call, me)))
    end
  end
  if call.roster_changed then Claims.sum_up(call, Roster.all(call)) end
end

return RollCall
