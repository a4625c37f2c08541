-- [undo] Who may undo a grant. A call that ends without having reported its grant withdraws it. But the
-- call may have been repeated with the same key, and the repeat may have reported it.
--
--   RESERVED  AcquireAll holds it for a moment. Nobody may report that, so it is the last asker's.
--   UNSEEN    Only the one or two attempts in the record have it. The last to withdraw undoes it.
--   SEEN      A client may believe in it. Only a release or time ends it.

local Tombstones = require('locks/tombstones')

local Undo = {}

function Undo.forbid(holder)
  holder.undo = UndoState.SEEN
  holder.attempt = 0
  holder.second_attempt = 0
end

-- Call it before the holder is confirmed. A loss of data may have erased a repeat's attempt, so
-- attempts count only in their own epoch.
function Undo.add_attempt(call, holder, attempt, reserves)
  if holder.undo == UndoState.RESERVED then
    holder.undo = reserves and UndoState.RESERVED or UndoState.UNSEEN
    holder.attempt = attempt
  elseif holder.epoch ~= call.meta.epoch then
    Undo.forbid(holder)
  elseif holder.undo == UndoState.UNSEEN and not reserves
    and attempt ~= holder.attempt and attempt ~= holder.second_attempt
  then
    if holder.second_attempt == 0 then holder.second_attempt = attempt else Undo.forbid(holder) end
  end
end

-- What a server writes back may have been reported, unless it is a mere reservation.
function Undo.write_back(holder, remembered)
  if remembered.undo ~= UndoState.RESERVED or holder.undo ~= UndoState.RESERVED then Undo.forbid(holder) end
end

-- Drops the attempt, and says whether the grant is now nobody's.
function Undo.withdraw(call, lock, holder, attempt)
  if holder.undo == UndoState.SEEN or holder.epoch ~= call.meta.epoch then return false end
  if holder.attempt == attempt then
    holder.attempt = holder.second_attempt
    holder.second_attempt = 0
    -- While leases are expected, one of them may be this very reservation, made good elsewhere.
    return holder.attempt == 0 and not Tombstones.is_expected(call, lock.field, holder)
  end
  if holder.second_attempt == attempt then holder.second_attempt = 0 end
  return false
end

return Undo
