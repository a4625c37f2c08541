-- extend: renews a lease. It goes on during a pause, so that holders outlive a failover.
--   in:   Extend
--   out:  LEASE | LOST | RECOVERING
Operations[Op.EXTEND] = { unpack = unpack_extend, run = function(field, extend)
  local lock = Locks.open(field)
  local holder = Holders.find(lock, extend)
  if holder and Permits.enforce_limit(lock, holder) then holder = Holders.find(lock, extend) end
  if holder and holder.marks == 0 and Holders.is_superseded(lock, holder) then
    Holders.finish(lock, holder, Mark.REVOKED)
  elseif holder and Holders.is_active(holder) then
    local ttl = extend.ttl > 0 and extend.ttl or holder.ttl
    Undo.forbid(holder)
    Holders.renew(lock, holder, ttl, ttl)
    return Answer.LEASE, pack_record(holder)
  end
  -- Another server may be about to write back the lease, or a later renewal of it.
  local is_in_doubt = holder and holder.marks == 0 and Holders.ends(holder) > max(now, holder.hold_until)
    or not holder and Tombstones.is_expected(extend) and not Tombstones.has(extend)
  if not is_in_doubt then return Answer.LOST end
  need_roll_call()
  return RollCall.doubt()
end }
