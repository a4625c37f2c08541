-- revoke: stops every lease with this token from renewing; with force, frees the lock too.
--   in:   token, force
--   out:  YES | NO if no holder has the token | RECOVERING
Operations[6] = function(field, bytes, at)
  local token, force, next_at = unpack_from('<dB', bytes, at)
  if Meta.paused then return Answer.RECOVERING, next_at end
  local lock = Locks.open(field)

  local answer = Answer.NO
  for _, holder in ipairs(lock.holders) do
    if holder.token == token then
      answer = Answer.YES
      Holders.confirm(holder, 0)
      Locks.end_lease(lock, holder, force == 1 and REVOKED + RELEASED or REVOKED, force == 1)
    end
  end
  Locks.prune(lock)
  Queue.advance(lock)
  return answer, next_at
end
