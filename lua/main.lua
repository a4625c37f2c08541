-- Runs a batch, if this is the right primary and the batch is still current.
--
--   KEYS[1]    the shard
--   ARGV[1]    the Header
--   ARGV[2]    the operations, end to end, each behind its code
--   ARGV[3..]  for each operation, the field of the lock that it concerns
--   reply      a Status, then for most a Report and the answers to the operations that were run

-- Why the shard's data may lack leases that somebody still believes in, if it may.
local function cause_of_loss(history)
  if Meta.history ~= history then return Cause.HISTORY end
  if Meta.epoch < Batch.epoch then return Cause.ROLLBACK end
  if Meta.epoch > Batch.epoch then
    -- A silence that a running server was part of may be a rollback or a step in disguise.
    if Batch.answered > 0 and not Meta.has_lost_data then return Cause.ROLLBACK end
  elseif Batch.answered_at > Meta.contact then
    return Cause.ROLLBACK -- also where only the sender's state folder knows
  elseif Batch.answered > Me.sequence then
    -- The sender's last batch has left no trace, and it cannot have been pruned since.
    if Me.state ~= State.ABSENT or Batch.answered_at > Meta.pruned_at then return Cause.ROLLBACK end
  end
  if Batch.silence > 0 and now - Meta.last_call > Batch.silence then return Cause.SILENCE end
end

-- False if the shard is in a format that this release does not know.
local function load(key, arguments, history)
  local stored_meta, stored_me = Fields.begin(key, arguments)
  local version, cause = stored_meta and byte(stored_meta), nil
  if version == Limit.FORMAT_VERSION then
    read_meta(Meta, stored_meta, 1)
  elseif version and version ~= 1 then
    return false
  else
    need_roll_call()
    cause = Migration.load()
  end
  stored_me = stored_me or Blank.SERVER
  read_contact(Me, stored_me, read_member(Me, stored_me, 1))
  Me.id = Batch.server
  Clock.read()
  cause = cause or cause_of_loss(history)
  if cause then
    need_roll_call()
    Epoch.begin(history, cause)
  end
  if Meta.stage == Stage.UNFENCED then Migration.hold_back() end
  return true
end

-- One field stands for all of a server's waiters. One that has lapsed comes back in a new session,
-- sees that in its reply, and asks again for each of them.
local function check_in()
  Clock.advance()
  if Me.epoch ~= Meta.epoch or Me.heard + Limit.PRESENCE <= Meta.contact then Me.session = Batch.sequence end
  Me.sequence, Me.heard, Me.seen, Me.leases = Batch.sequence, Meta.contact, Batch.seen, Batch.leases
  if Meta.stage ~= Stage.OPEN or Me.epoch ~= Meta.epoch or Me.state ~= State.LIVE or Me.awaited
    or Me.reach ~= Batch.reach or Me.announced < Me.reach
  then
    need_roll_call()
    RollCall.attend()
  end
  Gate.set()
end

local function run_operations(arguments, out)
  local bytes, at, count = arguments[2], 1, 1
  local shortcuts = not Gate.expects_leases() and Shortcuts
  for i = 3, #arguments do
    local field, code, opened = arguments[i], byte(bytes, at), Batch.opened
    local shortcut, next_at, answer, payload = shortcuts and shortcuts[code], nil, nil, nil
    Batch.running = i - 3
    if shortcut and not (opened and opened[field]) then
      next_at, answer, payload = shortcut(field, bytes, at + 1)
    end
    if not next_at then
      if not Operations[code] then need_locks() end
      if not Operations[code] then need_roll_call() end
      local given
      given, next_at = Operations[code].unpack(bytes, at + 1)
      answer, payload = Operations[code].run(field, given)
    end
    at, count = next_at, count + 1
    out[count] = answer
    if payload then
      count = count + 1
      out[count] = payload
    end
    if Batch.work > MAX_WORK then break end
  end
  if Batch.opened then Locks.save() end
end

local function run(keys, arguments, full)
  read_header(Batch, arguments[1], 1)
  Batch.full, Batch.work, Batch.last_terms_bytes = full, 0, false
  Batch.opened, Batch.outboxes, Batch.servers, Batch.roster, Batch.roster_changed = false, false, false, false, false

  local replication = call('INFO', 'replication')
  if not replication:find('role:master', 1, true) then return Status.NOT_PRIMARY end
  local _, label_end = replication:find('master_replid:', 1, true)
  local replid = replication:sub(label_end + 1, label_end + 40)
  if Batch.replid ~= '' and Batch.replid ~= replid then return Status.OTHER_HISTORY end
  local time = call('TIME')
  Batch.raw = time[1] * 1000000 + time[2]
  if not load(keys[1], arguments, replid .. Batch.term) then return Status.NEWER_FORMAT end

  -- A batch that ran without the one in front of it would cover up a rollback between the two.
  local is_current = Batch.sequence >= Me.sequence and Batch.follows <= Me.sequence
  local status, out = Status.DONE, { '', '', '' }
  if Batch.saw_step and is_current and Batch.epoch == Meta.epoch then Clock.correct() end
  if Batch.epoch ~= Meta.epoch then
    status = Status.OTHER_EPOCH -- the server must bring its copy of the roster, and its leases
  elseif now > Batch.deadline or not is_current then
    status = Status.LATE        -- a later batch may have cleaned up after this one
  else
    check_in()
    local succeeded, message = pcall(run_operations, arguments, out)
    if not succeeded then
      -- A failure of Redis itself comes as a table, and is nothing that one operation did.
      if type(message) ~= 'string' then error(message) end
      return Status.FAILED .. pack_failure({ operation = Batch.running, message = message })
    end
  end

  if Batch.roster_changed then Roster.save() end
  if status == Status.DONE or Batch.roster_changed then
    Fields.set(Batch.own_field, Me.state ~= State.ABSENT and pack_member(Me) .. pack_contact(Me))
    Fields.set(Meta.stage == Stage.UNFENCED and 'next' or 'meta', pack_meta(Meta))
    Fields.flush()
  end

  local roster = status == Status.DONE and Batch.seen ~= Meta.roster_version and Fields.get('roster') or ''
  local notes = Batch.outboxes and Notes.deliver() or ''
  out[1] = status .. pack(format_of('Report', [[now offset corrections epoch cause stage pause_left is_complete
    roster_version contact session announced missing_until last_token roster notes]]),
    now, Meta.offset, Meta.corrections, Meta.epoch, Meta.cause, Meta.stage, Meta.opens_at - Meta.contact,
    Meta.is_complete and 1 or 0, Meta.roster_version, Meta.contact, Me.session, Me.announced, Meta.missing_until,
    Meta.last_token, #roster, roster, #notes, notes)
  return table.concat(out)
end
