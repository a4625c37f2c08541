-- withdraw: takes back whatever a call that never reported a grant has left behind.
--   in:   key, attempt, whether no other call can know the key
--   out:  {HELD, a holder} | RECOVERING
Operations[4] = function(field, bytes, at)
  local key, attempt, private, next_at = unpack_from('<c16dB', bytes, at)
  local lock = Locks.open(field)

  local waiter = lock.waiting > 0 and Queue.get(key)
  if waiter then Queue.leave(lock, waiter, attempt) end
  for _, holder in ipairs(lock.holders) do
    -- A repeat that saw the grant has cleared its attempt, but a loss of data can undo that.
    local unseen = private == 1 or (holder.attempt == attempt and holder.epoch == Meta.epoch)
    if holder.key == key and unseen then Locks.end_lease(lock, holder, RELEASED, true) end
  end
  Locks.prune(lock)
  Queue.advance(lock)
  return Meta.paused and Answer.RECOVERING or { Answer.HELD, Holders.sample(lock) }, next_at
end
