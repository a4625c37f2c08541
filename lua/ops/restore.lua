-- restore: writes back a lease that a server remembers from an earlier epoch. It never removes
-- another holder.
--   in:   Restore, whose `as_of` is what shard time would be now on the record's own scale
--   out:  LEASE | NO if the lease has ended | LOST if it comes too late
do
  -- Restoring adds to what survived; the later of two times and all marks count.
  function Holders.merge(lock, remembered, holder)
    if Tombstones.has(remembered) then remembered.marks = bit.bor(remembered.marks, Mark.RELEASED) end
    Meta.last_token = max(Meta.last_token, remembered.serial)
    Meta.last_old_token = max(Meta.last_old_token, remembered.serial)
    if not holder then return Holders.add(lock, remembered) end
    holder.expires = max(holder.expires, remembered.expires)
    holder.hold_until = max(holder.hold_until, remembered.hold_until)
    holder.span, holder.marks = max(holder.span, remembered.span), bit.bor(holder.marks, remembered.marks)
    return holder
  end

  Operations[Op.RESTORE] = { unpack = unpack_restore, run = function(field, restore)
    local lock, remembered, shift = Locks.open(field), unpack_record(restore.record, 1), now - restore.as_of
    local holder = Holders.find(lock, remembered)
    if not (holder or Gate.expects_leases()) then return Answer.LOST end
    remembered.expires, remembered.acquired = remembered.expires + shift, remembered.acquired + shift
    if remembered.hold_until > 0 then remembered.hold_until = remembered.hold_until + shift end

    if Meta.stage ~= Stage.OPEN then
      Epoch.prolong_pause()
    elseif not holder and not Holders.admit(lock, remembered, remembered) then
      -- The lock has been granted again. Neither holder may renew beside the other for ever.
      remembered.marks = bit.bor(remembered.marks, Mark.REVOKED)
    end
    holder = Holders.merge(lock, remembered, holder)
    Undo.restore(holder, remembered)
    if restore.is_copy then holder.keeper = Sender.server else Holders.confirm(holder) end
    if not Holders.save(lock, holder) then return Answer.NO end
    return Answer.LEASE, pack_record(holder)
  end }
end
