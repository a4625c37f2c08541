-- A release may come before its lease is written back. Its tombstone waits for it.

Tombstones = {}
do
  local function field_of(lease)
    return 'T' .. pack_lease_key(lease)
  end

  -- Whether some server may yet write this lease back.
  function Tombstones.is_expected(lease)
    return Gate.expects_leases() and (Meta.stage ~= Stage.OPEN or lease.serial <= Meta.last_old_token)
  end

  function Tombstones.add(lease)
    if Tombstones.is_expected(lease) then Fields.set(field_of(lease), '1') end
  end

  function Tombstones.has(lease)
    return Fields.get(field_of(lease)) ~= false
  end
end
