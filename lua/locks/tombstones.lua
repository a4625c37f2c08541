-- A release may come before its lease is written back. Its tombstone waits for it.

local Fields = require('base/fields')
local Gate = require('roster/gate')
local LeaseKey = require('layouts/LeaseKey')

local Tombstones = {}

local function field_of(lease)
  return Tag.TOMBSTONE .. LeaseKey.pack(lease)
end

-- Whether some server may yet write this lease back.
function Tombstones.is_expected(call, field, lease)
  if call.meta.stage ~= Stage.OPEN then return true end
  return lease.serial <= call.meta.last_old_token and Gate.expects_leases(call, field)
end

-- Its value is the lock's field.
function Tombstones.add(call, field, lease)
  if Tombstones.is_expected(call, field, lease) then Fields.set(call, field_of(lease), field) end
end

function Tombstones.has(call, lease)
  return Fields.get(call, field_of(lease)) ~= false
end

return Tombstones
