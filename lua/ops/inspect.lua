-- inspect: shows a lock, and can ask for a note whenever its holders change.
--   in:   how many waiters to show, for how many ms to be told of changes
--   out:  {STATE, records, number of waiters, then (since, terms) for each one shown} | RECOVERING
Operations[7] = function(field, bytes, at)
  local shown, watch_ms, next_at = unpack_from('<HI4', bytes, at)
  if Meta.paused then return Answer.RECOVERING, next_at end
  local lock = Locks.open(field)
  if watch_ms > 0 then lock.watched_until, lock.dirty = now + watch_ms * 1000, true end

  local answer, key = { Answer.STATE, Holders.encode_all(lock.holders), 0 }, lock.first
  for _ = 1, math.min(shown, lock.waiting) do
    local waiter = Queue.get(key)
    if #waiter.askers == 0 then
      Queue.remove(lock, waiter)
    else
      answer[#answer + 1] = waiter.since
      answer[#answer + 1] = waiter.terms
    end
    key = waiter.after
  end
  answer[3] = lock.waiting
  Batch.work = Batch.work + #lock.holders
  return answer, next_at
end
