-- check: tells a server whether a lease that it remembers is still in the way, and has another
-- server keep a copy of a long one.
--   in:   Check
--   out:  LEASE | NO
Operations[Op.CHECK] = { unpack = unpack_check, run = function(field, check)
  local lock = Locks.open(field)
  local holder = Holders.find(lock, check)
  if not holder then return Answer.NO end
  if check.keeper == Sender.server then
    holder.keeper = Sender.server
    Holders.save(lock, holder)
  elseif check.keeper ~= 0 then
    Notes.send(check.keeper, NoteKind.KEEP, field, 0, 0, pack_record(holder))
  end
  return Answer.LEASE, pack_record(holder)
end }
