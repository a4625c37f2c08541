-- The context of one script call. Every rule gets it as its first argument, and nothing else is shared.

local Cache = require('base/cache')
local Fields = require('base/fields')
local Contact = require('layouts/Contact')
local Header = require('layouts/Header')
local Member = require('layouts/Member')
local Meta = require('layouts/Meta')
local Sender = require('layouts/Sender')

local Call = {}

-- Reads the shard's own record, the sender's two, and the batch's locks. Returns the context, or nil
-- and a Status if the shard is stored in another format.
function Call.begin(key, arguments, is_full)
  local sender = Cache.read(Sender, arguments[1])
  local found = redis.call('HMGET', key, 'meta', sender.member_field, sender.contact_field, unpack(arguments, 3))
  local version = found[1] and found[1]:byte() or Limit.FORMAT_VERSION
  if version > Limit.FORMAT_VERSION then return nil, Status.NEWER_FORMAT end
  if version < Limit.FORMAT_VERSION then return nil, Status.OLDER_FORMAT end
  local meta = Cache.borrow(key, 'meta', Meta, found[1] or Blank.META)
  if meta.stage == Stage.MIGRATING then return nil, Status.OLDER_FORMAT end

  local values = {}
  for i = 3, #arguments do values[arguments[i]] = found[i + 1] end
  local header, first_operation = Header.unpack(arguments[2], 1)
  local member = found[2] or Blank.MEMBER
  return {
    key = key,
    sender = sender,
    header = header,
    first_operation = first_operation,
    is_full = is_full, -- Redis is out of memory
    meta = meta,
    me = Cache.borrow(key, sender.member_field, Member, member),
    member_bytes = member,
    contact = Cache.borrow(key, sender.contact_field, Contact, found[3] or Blank.CONTACT),

    -- Only base/clock.lua and the start of an epoch set these, before any operation runs.
    redis_time = 0,
    now = 0,               -- shard time. The whole batch happens at this one moment
    earliest = 0,          -- shard time is at least this, whatever step is yet unknown
    vouched_at = 0,        -- a lease that was over by then has not been renewed on a successor
    has_gone_back = false, -- shard time has lost some time since the last call
    may_time_out = false,  -- see roster/gaps.lua

    values = values, changed = {}, -- base/fields.lua
    outboxes = false,              -- base/notes.lua
    roster = false, roster_changed = false, roster_is_urgent = false, contacts = false, -- roster/roster.lua
    missing_claims = false,        -- roster/claims.lua
    locks = false,                 -- locks/locks.lua
    work = 0,    -- roughly in microseconds. Operations left over at Limit.WORK are sent again
    running = 0, -- the number of the operation, for a Failure
  }
end

-- Writes all that the call has changed. Returns the Meta and the sender's Contact, packed.
function Call.finish(call, has_checked_in)
  local sender = call.sender
  local meta = Meta.pack(call.meta)
  local contact = Contact.pack(call.contact)
  if has_checked_in then
    Fields.flush(call, { 'meta', meta, sender.contact_field, contact })
  else
    Fields.flush(call, { 'meta', meta })
  end
  Cache.give_back(call.key, 'meta', meta, call.meta)
  Cache.give_back(call.key, sender.contact_field, contact, call.contact)
  if not call.roster then Cache.give_back(call.key, sender.member_field, call.member_bytes, call.me) end
  return meta, contact
end

return Call
