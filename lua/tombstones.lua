-- A release during a pause may come before the lease is restored. Its tombstone waits for it.

local Tombstones = {}
do
  local function field_of(key, serial)
    return pack('<c1c16d', 't', key, serial)
  end

  function Tombstones.add(key, serial)
    Fields.set(field_of(key, serial), '1')
  end

  function Tombstones.has(key, serial)
    return Fields.get(field_of(key, serial)) ~= false
  end

  function Tombstones.sweep(field)
    if Meta.paused then return false end
    Fields.set(field, false)
    return true
  end
end
