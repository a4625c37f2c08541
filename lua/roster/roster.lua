-- The servers that may have confirmed a lease that somebody still believes in. The field `roster` lists
-- their ids. Each has a Member, which the others copy, and a Contact, which changes with every call.
-- `State` in src/script/codes.rs has a Member's states, and docs/protocol.md their transitions.

local Clock = require('base/clock')
local Fields = require('base/fields')
local Notes = require('base/notes')
local Claims = require('roster/claims')
local Contact = require('layouts/Contact')
local Member = require('layouts/Member')

local Roster = {}

local function field_of(tag, id)
  return tag .. struct.pack('<d', id)
end

local function read_members(call)
  local ids, fields = {}, {}
  local bytes = Fields.get(call, 'roster') or ''
  for at = 1, #bytes, 8 do
    local id = struct.unpack('<d', bytes, at)
    ids[#ids + 1] = id
    fields[#fields + 1] = field_of(Tag.MEMBER, id)
    fields[#fields + 1] = field_of(Tag.CONTACT, id)
  end
  Fields.prefetch(call, fields)
  local members = {}
  for _, id in ipairs(ids) do
    local stored = Fields.get(call, field_of(Tag.MEMBER, id))
    if stored then members[#members + 1] = id == call.sender.server and call.me or Member.unpack(stored, 1) end
  end
  call.work = call.work + 3 * #members
  return members
end

-- Use the functions below to change the list.
function Roster.all(call)
  if not call.roster then call.roster = read_members(call) end
  return call.roster
end

function Roster.find(call, id)
  for position, member in ipairs(Roster.all(call)) do
    if member.id == id then return member, position end
  end
end

-- A server that has none gets a blank one.
function Roster.contact_of(call, id)
  if id == call.sender.server then return call.contact end
  if not call.contacts then call.contacts = {} end
  if not call.contacts[id] then
    call.contacts[id] = Contact.unpack(Fields.get(call, field_of(Tag.CONTACT, id)) or Blank.CONTACT, 1)
    call.work = call.work + 3
  end
  return call.contacts[id]
end

function Roster.save_contact(call, id)
  Fields.set(call, field_of(Tag.CONTACT, id), Contact.pack(Roster.contact_of(call, id)))
end

function Roster.has_joined(call, member)
  return Roster.contact_of(call, member.id).epoch == call.meta.epoch
end

-- Whether it may be running, as far as the shard knows.
function Roster.is_running(member)
  return member.state == State.AWAITED or member.state == State.NEW or member.state == State.LIVE
end

function Roster.is_deserted(call)
  for _, member in ipairs(Roster.all(call)) do
    if Roster.is_running(member) then return false end
  end
  return true
end

-- Returns the version that this call will leave.
local function new_version(call)
  if not call.roster_changed then
    call.roster_changed = true
    call.meta.roster_version = Clock.next_number(call)
  end
  return call.meta.roster_version
end

local function store(call, member)
  local _, position = Roster.find(call, member.id)
  call.roster[position or #call.roster + 1] = member
  Fields.set(call, field_of(Tag.MEMBER, member.id), Member.pack(member))
end

-- For a change that the others may learn of at their next probe.
function Roster.update_quietly(call, member)
  member.since = new_version(call)
  store(call, member)
end

-- Call it after changing a Member. This is news, which overrides whatever a copy says of that server.
function Roster.update(call, member)
  Roster.update_quietly(call, member)
  call.roster_is_urgent = true
end

function Roster.move(call, member, state)
  member.state = state
  Roster.update(call, member)
end

-- Has every server copy the whole roster anew.
function Roster.rebuild(call)
  Roster.all(call)
  call.meta.roster_rebuilt = new_version(call)
  call.roster_is_urgent = true
end

-- Enters what an earlier epoch knew of a server. That is no news, so its `since` stays.
function Roster.carry_over(call, member)
  Roster.rebuild(call)
  store(call, member)
end

function Roster.remove(call, member)
  local _, position = Roster.find(call, member.id)
  table.remove(call.roster, position)
  new_version(call)
  member.state = State.ABSENT
  Fields.set(call, field_of(Tag.MEMBER, member.id), false)
  if member == call.me then return end
  -- [rollback] A server that misses its Contact can tell by this that it was pruned, and not rolled back.
  if Roster.has_joined(call, member) then
    call.meta.pruned_at = math.max(call.meta.pruned_at, Roster.contact_of(call, member.id).heard)
  end
  Fields.set(call, field_of(Tag.CONTACT, member.id), false)
end

-- A list that stays as it is while members come and go.
function Roster.snapshot(call)
  return { unpack(Roster.all(call)) }
end

local function packed_ids(call)
  local ids = {}
  for i, member in ipairs(Roster.all(call)) do ids[i] = struct.pack('<d', member.id) end
  return table.concat(ids)
end

-- Ends a call that has changed the roster. The note has the others call now, and not at their next probe.
function Roster.save(call)
  local ids = packed_ids(call)
  Fields.set(call, 'roster', ids ~= '' and ids)
  Claims.sum_up(call, Roster.all(call))
  if call.roster_is_urgent then Notes.send(call, Limit.EVERYONE, NoteKind.ROSTER, '', call.sender.shard) end
end

-- What brings a copy of that version up to date.
function Roster.changes_since(call, version)
  local members = {}
  for _, member in ipairs(Roster.all(call)) do
    if member.since > version or call.meta.roster_rebuilt > version then members[#members + 1] = Member.pack(member) end
  end
  local ids, changed = packed_ids(call), table.concat(members)
  return struct.pack(format_of('RosterChanges', 'ids members'), #ids, ids, #changed, changed)
end

return Roster
