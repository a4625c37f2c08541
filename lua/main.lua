-- Runs a batch, if this is the right primary and the batch is still current.
--   out:  {status} | {status, now, epoch, us of pause left, its cause, session, last token, notes, answers}

local DONE, OTHER_EPOCH, LATE, NOT_PRIMARY, OTHER_HISTORY, NEWER_FORMAT = 0, 1, 2, 3, 4, 5

local replication = redis.call('INFO', 'replication')
if not replication:find('role:master', 1, true) then return { NOT_PRIMARY } end
local _, label_end = replication:find('master_replid:', 1, true)
local replid = replication:sub(label_end + 1, label_end + 40)
if Batch.replid ~= '' and Batch.replid ~= replid then return { OTHER_HISTORY } end
if not Meta.load(replid .. Batch.term) then return { NEWER_FORMAT } end

local function run_operations()
  local READ_AHEAD = 64 -- not the whole batch, whose end may be left over
  local arguments, bytes, at, answers = ARGV, ARGV[2], 1, {}
  local shortcuts, opened, rules = Meta.paused and {} or Shortcuts, Batch.opened, nil
  for i = 3, #arguments do
    if (i - 3) % READ_AHEAD == 0 then
      Fields.prefetch(arguments, i, math.min(i + READ_AHEAD - 1, #arguments))
    end
    local field, code = arguments[i], byte(bytes, at)
    local shortcut, answer, next_at = shortcuts[code], nil, nil
    if shortcut and not opened[field] then answer, next_at = shortcut(field, bytes, at + 1) end
    if not answer then
      rules = rules or define_rules()
      answer, next_at = rules.Operations[code](field, bytes, at + 1)
    end
    answers[i - 2], at = answer, next_at
    if rules and Batch.work > Batch.limit then break end
  end
  if rules then rules.Locks.save() end
  return answers, rules and rules.Notes
end

local status, answers, notes = DONE, {}, nil
if Batch.epoch ~= Meta.epoch then
  status = OTHER_EPOCH -- the server must restore its leases before anything else
elseif now > Batch.deadline or not Presence.check_in() then
  status = LATE
else
  answers, notes = run_operations()
end
Meta.save()
Fields.flush()

return {
  status, now, Meta.epoch, math.max(0, Meta.pause_until - now), Meta.cause, Presence.session,
  Meta.last_token, notes and notes.deliver() or '', answers,
}
