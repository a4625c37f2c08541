-- Runs a batch, if this is the right primary and the batch is still current.
--   out:  {status} | {status, now, epoch, us of pause left, its cause, session, last token, notes, answers}

local DONE, OTHER_EPOCH, LATE, NOT_PRIMARY, OTHER_HISTORY, NEWER_FORMAT = 0, 1, 2, 3, 4, 5

local replication = redis.call('INFO', 'replication')
if not replication:find('role:master', 1, true) then return { NOT_PRIMARY } end
local _, label_end = replication:find('master_replid:', 1, true)
local replid = replication:sub(label_end + 1, label_end + 40)
if Batch.replid ~= '' and Batch.replid ~= replid then return { OTHER_HISTORY } end
if not Meta.load(replid .. Batch.term) then return { NEWER_FORMAT } end

local status, answers = DONE, {}
if Batch.epoch ~= Meta.epoch then
  status = OTHER_EPOCH -- the server must restore its leases before anything else
elseif now > Batch.deadline or not Presence.check_in() then
  status = LATE
else
  local READ_AHEAD = 32 -- not the whole batch, whose end may be left over
  local arguments, bytes, at, byte = ARGV, ARGV[2], 1, string.byte
  for i = 3, #arguments do
    if (i - 3) % READ_AHEAD == 0 then
      Fields.prefetch(arguments, i, math.min(i + READ_AHEAD - 1, #arguments))
    end
    answers[i - 2], at = Operations[byte(bytes, at)](arguments[i], bytes, at + 1)
    if Batch.work > Batch.limit then break end
  end
  Locks.save()
end
Meta.save()
Fields.flush()

return {
  status, now, Meta.epoch, math.max(0, Meta.pause_until - now), Meta.cause, Presence.session,
  Meta.last_token, Notes.deliver(), answers,
}
