-- withdraw: takes back whatever a call that never reported a grant has left behind.
--   in:   Withdraw
--   out:  HELD | RECOVERING
Operations[Op.WITHDRAW] = { unpack = unpack_withdraw, run = function(field, withdraw)
  local lock = Locks.open(field)
  Queue.leave(lock, withdraw.key, withdraw.attempt)
  for _, holder in ipairs(Holders.with_key(lock, withdraw.key)) do
    if Undo.withdraw(holder, withdraw.attempt, withdraw.private) then
      Holders.finish(lock, holder, Mark.RELEASED, true)
    else
      Holders.save(lock, holder)
    end
  end
  Queue.advance(lock)
  if withdraw.ttl > longest_ttl then
    need_roll_call()
    return RollCall.refuse(withdraw.ttl)
  end
  return Answer.HELD, pack_refusal({ holder = Holders.sample(lock), next_end = 0, keep_asking = false })
end }
