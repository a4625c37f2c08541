-- Where all holders of a lock but one are stored. Each has a field, so that no operation on one costs
-- more in a crowd. The lock's Head counts them by Group. To find them, each is listed on one of 64
-- Pages, which also says when it is next due to be looked through for leases that are over.

local Fields = require('base/fields')
local Group = require('layouts/Group')
local LeaseKey = require('layouts/LeaseKey')
local Page = require('layouts/Page')
local Record = require('layouts/Record')

local Crowd = {}

local LEASE_BYTES = 24

function Crowd.page_of(key)
  return string.char(key:byte() % Limit.PAGES)
end

function Crowd.read_page(call, lock, number)
  local bytes = Fields.get(call, Tag.PAGE .. number .. lock.field)
  if bytes then return (Page.unpack(bytes, 1)) end
  return { due = Limit.NEVER, epoch = call.meta.epoch, leases = '' }
end

function Crowd.write_page(call, lock, number, page)
  local is_empty = page.leases == ''
  Fields.set(call, Tag.PAGE .. number .. lock.field, not is_empty and Page.pack(page))
  local at = lock.pages:find(number, 1, true)
  if is_empty and at then
    lock.pages = lock.pages:sub(1, at - 1) .. lock.pages:sub(at + 1)
  elseif not is_empty and not at then
    lock.pages = lock.pages .. number
  end
  lock.is_dirty = true
end

function Crowd.groups(call, lock)
  if not lock.group_list then
    local list, at = {}, 1
    while at <= #lock.groups do list[#list + 1], at = Group.unpack(lock.groups, at) end
    lock.group_list = list
    call.work = call.work + #list
  end
  return lock.group_list
end

local function group_of(call, lock, holder)
  local token = holder.mode == Mode.EXCLUSIVE and holder.token or 0
  local groups = Crowd.groups(call, lock)
  for _, group in ipairs(groups) do
    if group.mode == holder.mode and group.limit == holder.limit and group.token == token then return group end
  end
  groups[#groups + 1] = { mode = holder.mode, limit = holder.limit, token = token, newest = 0, count = 0 }
  return groups[#groups]
end

local function count_in(call, lock, holder, change)
  local own = group_of(call, lock, holder)
  own.newest = math.max(own.newest, holder.token)
  own.count = own.count + change
  lock.crowd = lock.crowd + change
  local packed = {}
  for _, group in ipairs(lock.group_list) do
    if group.count > 0 then packed[#packed + 1] = Group.pack(group) end
  end
  lock.groups = table.concat(packed)
  lock.group_list = false
  lock.is_dirty = true
end

-- `lease` is a packed LeaseKey.
function Crowd.get(call, lock, lease)
  local bytes = Fields.get(call, Tag.HOLDER .. lease .. lock.field)
  if not bytes then return false end
  call.work = call.work + 4 + #bytes / 256
  return (Record.unpack(bytes, 1))
end

function Crowd.put(call, lock, holder)
  Fields.set(call, Tag.HOLDER .. LeaseKey.pack(holder) .. lock.field, Record.pack(holder))
end

-- Has the holder's page looked through no later than `due`.
function Crowd.bring_forward(call, lock, holder, due)
  local number = Crowd.page_of(holder.key)
  local page = Crowd.read_page(call, lock, number)
  page.due = math.min(page.due, due)
  Crowd.write_page(call, lock, number, page)
  lock.due = math.min(lock.due, due)
end

function Crowd.add(call, lock, holder, due)
  if lock.crowd == 0 then
    lock.due = due
    lock.pruned_in = call.meta.epoch
  end
  local number = Crowd.page_of(holder.key)
  local page = Crowd.read_page(call, lock, number)
  page.due = math.min(page.due, due)
  page.leases = page.leases .. LeaseKey.pack(holder)
  Crowd.write_page(call, lock, number, page)
  lock.due = math.min(lock.due, due)
  Crowd.put(call, lock, holder)
  count_in(call, lock, holder, 1)
  call.work = call.work + 10
end

function Crowd.remove(call, lock, holder)
  local lease, number = LeaseKey.pack(holder), Crowd.page_of(holder.key)
  local page = Crowd.read_page(call, lock, number)
  local first, last = page.leases:find(lease, 1, true)
  page.leases = page.leases:sub(1, first - 1) .. page.leases:sub(last + 1)
  Crowd.write_page(call, lock, number, page)
  Fields.set(call, Tag.HOLDER .. lease .. lock.field, false)
  count_in(call, lock, holder, -1)
  call.work = call.work + 10
end

-- The holders on a page, or only those whose packed LeaseKey has `part` in it.
function Crowd.on_page(call, lock, number, part)
  local listed = Crowd.read_page(call, lock, number).leases
  if part and not listed:find(part, 1, true) then return {} end
  local leases, fields = {}, {}
  for at = 1, #listed, LEASE_BYTES do
    local lease = listed:sub(at, at + LEASE_BYTES - 1)
    if not part or lease:find(part, 1, true) then
      leases[#leases + 1] = lease
      fields[#fields + 1] = Tag.HOLDER .. lease .. lock.field
    end
  end
  Fields.prefetch(call, fields)
  local holders = {}
  for _, lease in ipairs(leases) do holders[#holders + 1] = Crowd.get(call, lock, lease) or nil end
  return holders
end

-- Any holder's record.
function Crowd.sample(call, lock)
  local page = Crowd.read_page(call, lock, lock.pages:sub(1, 1))
  return Fields.get(call, Tag.HOLDER .. page.leases:sub(1, LEASE_BYTES) .. lock.field)
end

-- The field of the lock that a holder's field belongs to.
function Crowd.lock_field_of(field)
  return field:sub(#Tag.HOLDER + LEASE_BYTES + 1)
end

return Crowd
