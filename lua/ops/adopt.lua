-- adopt: one step through the shard's long leases, for a server that takes over from a gone one.
-- It gets an ADOPTED note for each that no live server is sure to remember.
--   in:   Adopt
--   out:  NAMES, with the next cursor
Operations[Op.ADOPT] = { unpack = unpack_adopt, run = function(_, adopt)
  local STEP = 64
  local cursor, fields = Fields.scan(adopt.cursor, '[LH]*', STEP)
  for _, field in ipairs(fields) do
    local lease, at = nil, 1
    if field:sub(1, 1) == 'H' then lease, at = unpack_lease_key(field, 2) end
    local lock = Locks.open(field:sub(at))
    local holder = lock.holder
    if lease then holder = Holders.find(lock, lease) end
    -- A live server that was one of several to confirm it may have missed the reply.
    if holder and holder.span > adopt.grace and Servers.get(holder.confirmer).state ~= State.LIVE then
      holder.confirmer = Limit.EVERYONE
      Holders.save(lock, holder)
      Notes.send(Sender.server, NoteKind.ADOPTED, lock.field, 0, 0, pack_record(holder))
    end
  end
  work = work + STEP
  return Answer.NAMES, pack_names({ cursor = cursor, lines = '' })
end }
