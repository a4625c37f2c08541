-- repair: follows an operation that failed on this lock. A queue that somebody has damaged is
-- dropped, and its waiters ask again. The sweep removes their old fields.
--   in:   nothing
--   out:  YES
Operations[Op.REPAIR] = { unpack = unpack_nothing, run = function(field)
  local lock = Locks.open(field)
  lock.first, lock.last, lock.waiting, lock.queue, lock.dirty = Limit.NOBODY, Limit.NOBODY, 0, 0, true
  Notes.send(Limit.EVERYONE, NoteKind.WAKE_ALL, field)
  return Answer.YES
end }
