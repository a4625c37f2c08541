-- One step of the migration from an earlier format. It is a script of its own, which a server runs when
-- the main one answers OLDER_FORMAT. The first step shuts the old servers out and begins an epoch. The
-- others move the leases to their new fields. Waiters queue anew.
--
--   KEYS[1]  the shard
--   ARGV     a Sender and a Header
--   reply    1 if the migration is through, or else 0

local Clock = require('base/clock')
local Fields = require('base/fields')
local Epoch = require('roster/epoch')
local Roster = require('roster/roster')
local Holders = require('locks/holders')
local Locks = require('locks/locks')
local Format1 = require('migration/format_1')
local Format3 = require('migration/format_3')
local Servers = require('migration/servers')
local Contact = require('layouts/Contact')
local Header = require('layouts/Header')
local Member = require('layouts/Member')
local Meta = require('layouts/Meta')
local Sender = require('layouts/Sender')

local STEP = 256

local function begin(call, stored)
  local replid = redis.call('INFO', 'replication'):match('master_replid:(%x+)')
  local history = replid .. call.sender.term
  call.meta.history = history
  if stored:byte() == 1 then Format1.read_meta(call, stored) end
  -- Release 0.2.0 keeps a `meta` of format 1 during its first pause, and its own beside it.
  Format3.read_meta(call, stored)
  Clock.read(call)
  Format3.read_roster(call)
  local cause = call.meta.history == history and Cause.UPGRADE or Cause.HISTORY
  if call.sender.authority == Authority.NUMBERED then history = call.sender.replid end
  Epoch.begin(call, history, cause)
  call.meta.stage = Stage.MIGRATING
end

local function take_over(call, name, holders)
  local lock = Locks.open(call, Tag.LOCK .. name)
  for _, holder in ipairs(holders) do
    -- Where no data was lost, the record is as good as one that a server has spoken for.
    holder.epoch = call.meta.has_lost_data and 0 or call.meta.epoch
    call.meta.last_token = math.max(call.meta.last_token, holder.serial)
    if not Holders.find(call, lock, holder) then Holders.add(call, lock, holder) end
  end
end

local function step(call)
  local cursor, fields = Fields.scan(call, call.meta.sweep_cursor, '[lwstLHPWTS]*', STEP)
  for _, field in ipairs(fields) do
    local bytes, tag = Fields.get(call, field), field:sub(1, 1)
    if bytes and tag == 'l' then
      local holders = Format1.holders(call, bytes)
      take_over(call, field:sub(2), holders)
      Servers.stand_in_for_unlisted(call, holders)
    elseif bytes and (tag == 'L' or tag == 'H') then
      take_over(call, Format3.name_in(field), Format3.holders(bytes))
    end
    Fields.set(call, field, false)
  end
  call.meta.sweep_cursor = cursor
  if cursor == '0' then call.meta.stage = Stage.PAUSED end
end

return function(keys, arguments, is_full)
  local call = {
    key = keys[1], sender = Sender.unpack(arguments[1], 1), header = Header.unpack(arguments[2], 1),
    is_full = is_full, me = Member.unpack(Blank.MEMBER, 1), contact = Contact.unpack(Blank.CONTACT, 1),
    earliest = 0, vouched_at = 0, values = {}, changed = {}, work = 0,
  }
  local stored = Fields.get(call, 'meta')
  if not stored or stored:byte() > Limit.FORMAT_VERSION then return 1 end
  local has_begun = stored:byte() == Limit.FORMAT_VERSION
  call.meta = Meta.unpack(has_begun and stored or Blank.META, 1)
  if has_begun and call.meta.stage ~= Stage.MIGRATING then return 1 end
  if has_begun then Clock.read(call) else begin(call, stored) end

  step(call)
  if call.locks then Locks.save_all(call) end
  if call.roster_changed then Roster.save(call) end
  Fields.flush(call, { 'meta', Meta.pack(call.meta) })
  return call.meta.stage == Stage.MIGRATING and 0 or 1
end
