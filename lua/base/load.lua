-- Reads the shard for a call that is not familiar, and begins an epoch if it may have lost data.

-- INFO is dear, and familiar calls do without: they have the same poll as a call that asked, and for
-- as long as a poll counts, its primary is trusted whatever has become of it. What must not go unseen
-- meanwhile is a loss of its data. But a restart and a full sync both make Redis load its Functions
-- anew, which empties the Memory, and a partial sync only adds calls, which change the Pulse.
local function read_history()
  local replication = call('INFO', 'replication')
  if not replication:find('role:master', 1, true) then return nil, Status.NOT_PRIMARY end
  local _, label_end = replication:find('master_replid:', 1, true)
  local replid = replication:sub(label_end + 1, label_end + 40)
  if Sender.replid ~= '' and Sender.replid ~= replid then return nil, Status.OTHER_HISTORY end
  return replid .. Sender.term
end

-- Whether the shard has lost, in the sender's epoch, a batch that was answered.
local function has_gone_back(answered, answered_at)
  if answered_at > Meta.contact then return true end -- also where only the sender's state folder knows
  -- The sender's last batch has left no trace, and it cannot have been pruned since.
  return answered > Me.sequence and (Me.state ~= State.ABSENT or answered_at > Meta.pruned_at)
end

-- Why the shard's data may lack leases that somebody still believes in, if it may.
local function cause_of_loss(history, answered, answered_at)
  if Meta.history ~= history then return Cause.HISTORY end
  if Meta.epoch < Sender.epoch then return Cause.ROLLBACK end
  if Meta.epoch > Sender.epoch then
    -- A silence that a running server was part of may be a rollback or a step in disguise.
    if answered > 0 and not Meta.has_lost_data then return Cause.ROLLBACK end
  elseif has_gone_back(answered, answered_at) then
    return Cause.ROLLBACK
  end
  if Sender.silence > 0 and now - Meta.last_call > Sender.silence then return Cause.SILENCE end
end

-- A server that has no field is ABSENT.
local function read_server(id, field)
  local bytes = Fields.get(field) or Blank.SERVER
  local server, at = unpack_member(bytes, 1)
  read_contact(server, bytes, at)
  server.id, server.bytes, Meta.servers[id] = id, bytes, server
  return server
end

-- Returns a cause if an epoch must begin.
local function read_shard(pulse)
  Fields.prefetch({ 'epoch', Sender.own_field })
  local stored, cause = pulse and byte(pulse) == Limit.FORMAT_VERSION and Fields.get('epoch'), nil
  if stored then
    Meta = unpack_meta(stored, 1)
    read_pulse(Meta, pulse, 1)
  else
    need_roll_call()
    cause = Migration.load()
  end
  Meta.servers = {}
  return cause
end

-- Returns a Status if the shard must not be touched. Meta is what the Memory had, if anything.
local function load(pulse, answered, answered_at)
  local history, refusal = read_history()
  if refusal then return refusal end
  if pulse and byte(pulse) > Limit.FORMAT_VERSION then return Status.NEWER_FORMAT end
  local cause = not Meta and read_shard(pulse)
  Me = Meta.servers[Sender.server] or read_server(Sender.server, Sender.own_field)
  Clock.read()
  cause = cause or cause_of_loss(history, answered, answered_at)
  if cause then
    need_roll_call()
    Epoch.begin(history, cause)
  end
  if Meta.stage == Stage.UNFENCED then Migration.hold_back() end
end
