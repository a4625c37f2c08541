-- Reads what release 0.2.0 stored.

local Fields = require('base/fields')
local Servers = require('migration/servers')
local Record = require('layouts/Record')

local Format3 = {}

local PULSE = '<Bddddd' -- version, writes, last call, contact clock, its shard time, last token
local META = '<BBdBI4c0ddddddddddB' -- up to `has_lost_data`
local MEMBER = '<dBBddddI4c0'
local HEAD = '<Bc16c16I4ddI4dI4c0I4c0'
local RECORD = '<BBc16ddddddddBddddI4I4c0'
local OPEN, LEASE_BYTES = 3, 24

function Format3.read_meta(call, stored)
  local meta = call.meta
  local bytes = Fields.get(call, 'epoch') or Fields.get(call, 'next')
  Fields.set(call, 'epoch', false)
  Fields.set(call, 'next', false)
  if not bytes then return end
  local _, stage, epoch, _, history, offset, _, last_call, contact, _, last_token, _, _, _, _, has_lost_data =
    struct.unpack(META, bytes)
  if stored:byte() == 3 then
    local _
    _, _, last_call, contact, _, last_token = struct.unpack(PULSE, stored)
  end
  meta.stage = stage == OPEN and Stage.OPEN or Stage.PAUSED
  meta.has_lost_data = has_lost_data == 1
  meta.epoch = math.max(meta.epoch, epoch)
  meta.history = history
  meta.offset = offset
  meta.last_call = last_call
  meta.contact = contact
  meta.last_token = math.max(meta.last_token, last_token)
end

-- From now on these servers are shut out, so none is awaited. The pause covers their short leases.
function Format3.read_roster(call)
  local bytes, at = Fields.get(call, 'roster') or '', 1
  Fields.set(call, 'roster', false)
  local has_unfinished_pause = call.meta.stage ~= Stage.OPEN and call.meta.has_lost_data
  while at <= #bytes do
    local id, _, is_forgotten, grace, reach, lost_at, _, about, next_at = struct.unpack(MEMBER, bytes, at)
    local state = (lost_at > 0 or has_unfinished_pause) and State.MISSING or State.GONE
    local stopped_at = (lost_at > 0 and lost_at or call.meta.last_call) + Limit.MARGIN
    Servers.enter(call, id, state, grace, is_forgotten == 1 and 0 or reach, stopped_at, about)
    at = next_at
  end
end

-- `field` is a lock's own, or that of a holder in its crowd.
function Format3.name_in(field)
  return field:sub(1, 1) == 'H' and field:sub(LEASE_BYTES + 3) or field:sub(2)
end

-- Either field has at most one record.
function Format3.holders(bytes)
  local at = bytes:byte() == 0 and select(11, struct.unpack(HEAD, bytes)) or 1
  if at > #bytes then return {} end
  local mode, marks, key, serial, token, _, expires, hold_until, confirmer, _, _, _, acquired, _, ttl, span, limit,
    details = struct.unpack(RECORD, bytes, at)
  local holder = Record.unpack(Blank.RECORD, 1)
  holder.mode = mode
  holder.marks = marks
  holder.key = key
  holder.serial = serial
  holder.token = token
  holder.acquired = acquired
  holder.renewed = math.max(acquired, expires - span)
  holder.renewer = confirmer
  holder.expires = expires
  holder.hold_until = hold_until
  holder.ttl = ttl
  holder.span = span
  holder.limit = limit
  holder.details = details
  return { holder }
end

return Format3
