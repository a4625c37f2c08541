-- repair: follows an operation that failed on this lock. A queue that somebody has damaged is dropped,
-- and its waiters ask again. The sweep removes their old fields.
--   in:   nothing
--   out:  YES

local Notes = require('base/notes')
local Locks = require('locks/locks')

local function repair(call, field)
  local lock = Locks.open(call, field)
  lock.first = Limit.NOBODY
  lock.last = Limit.NOBODY
  lock.waiting = 0
  lock.queue = 0
  lock.is_dirty = true
  Notes.send(call, Limit.EVERYONE, NoteKind.WAKE_ALL, field)
  return Answer.YES
end

return { layout = require('layouts/Nothing'), run = repair }
