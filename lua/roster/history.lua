-- Whether this node may be used, and whether the shard may have lost data since the last call.

local History = {}

-- Longer than resolvers may disagree, and than the pause after that.
local MARK_LASTS = 60000000

local function is_deserted(call)
  return require('roster/roster').is_deserted(call)
end

-- [one-authority] A server that follows another kind of URL would grant through the others' blackout.
-- It may come in once they have left, or have been silent for longer than they can go on alone.
local function is_taken_by_others(call)
  local meta = call.meta
  if meta.epoch == 0 or meta.authority == call.sender.authority or is_deserted(call) then return false end
  local has_voters = meta.authority == Authority.SENTINEL or meta.authority == Authority.CLUSTER
  local alone_for = has_voters and Limit.BLACKOUT or 0
  return call.now < meta.last_call + alone_for + meta.grace + Limit.MARGIN
end

local function by_replication_id(call)
  local sender = call.sender
  local replication = redis.call('INFO', 'replication')
  if not replication:find('role:master', 1, true) then return nil, Status.NOT_PRIMARY end
  local _, label_end = replication:find('master_replid:', 1, true)
  local replid = replication:sub(label_end + 1, label_end + 40)
  if sender.replid ~= '' and sender.replid ~= replid then return nil, Status.OTHER_HISTORY end
  return replid .. sender.term
end

-- [number] A replica runs no Function that may write, so this is a primary.
local function by_number(call)
  local Number = require('roster/number')
  if Number.get() ~= call.sender.replid then return nil, Status.OTHER_HISTORY end
  return Number.history(call.meta.history, call.sender.replid)
end

-- Returns the name of this node's history, or nil and a Status if the shard must not be touched.
function History.identify(call)
  local name_history = call.sender.authority == Authority.NUMBERED and by_number or by_replication_id
  local history, refusal = name_history(call)
  if not history then return nil, refusal end
  if is_taken_by_others(call) then return nil, Status.OTHER_AUTHORITY end
  if call.meta.history == history and call.now < call.meta.left_until then return nil, Status.LEFT end
  return history
end

-- [mark] The sender's URL now leads elsewhere. Servers that still come here must get nothing.
function History.mark_as_left(call)
  call.meta.left_until = call.now + MARK_LASTS
end

-- [rollback] Whether the shard has lost, in the sender's epoch, something that the sender has seen.
local function has_gone_back(call)
  local meta, contact, header = call.meta, call.contact, call.header
  if header.answered_at > meta.contact then return true end -- also where only a state folder knows
  local has_lost_trace = header.answered > contact.sequence or header.offer > contact.offer
  local may_have_been_pruned = contact.sequence == 0 and header.answered_at <= meta.pruned_at
  return has_lost_trace and not may_have_been_pruned
end

-- [epoch] Why the shard may lack leases that somebody still believes in, if it may.
function History.cause_of_loss(call, history)
  local sender, meta = call.sender, call.meta
  if meta.epoch == 0 then return Cause.EMPTY end
  if meta.history ~= history or meta.left_until > 0 then return Cause.HISTORY end
  if meta.epoch < sender.epoch then return Cause.ROLLBACK end
  if meta.epoch == sender.epoch and has_gone_back(call) then return Cause.ROLLBACK end
  -- A silence that a running server was part of may be a rollback or a step in disguise.
  if meta.epoch > sender.epoch and call.header.answered > 0 and not meta.has_lost_data then return Cause.ROLLBACK end
  -- A plain URL may have led to another primary and back, and a new server cannot know.
  if sender.silence > 0 and call.now - meta.last_call > sender.silence and not is_deserted(call) then
    return Cause.SILENCE
  end
end

return History
