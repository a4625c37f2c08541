-- Runs a batch, if this is the right primary and the batch is still current.
--
--   KEYS[1]    the shard
--   ARGV[1]    the Sender
--   ARGV[2]    the Header, and then the operations, each behind its code
--   ARGV[3..]  for each operation, the field of the lock that it concerns
--   reply      a Status, then for most a Report and the answers to the operations that were run

local function attend()
  Me.seen = Batch.seen
  if Meta.stage ~= Stage.OPEN or Me.epoch ~= Meta.epoch or Me.state ~= State.LIVE or Me.awaited
    or Me.reach ~= Batch.reach or Me.announced < Me.reach or Me.seen ~= Meta.roster_version
  then
    need_roll_call()
    RollCall.attend()
  end
end

local answers = {} -- a list that each call fills anew, from the second place on
local running      -- the number of the operation, for a Failure

-- Returns the last place that it has filled.
local function run_operations(arguments, at, shortcuts)
  local bytes, count = arguments[2], 1
  for i = 3, #arguments do
    local field, code = arguments[i], byte(bytes, at)
    local shortcut, next_at, answer, payload = shortcuts and shortcuts[code], nil, nil, nil
    running = i - 3
    if shortcut and not (open_locks and open_locks[field]) then
      next_at, answer, payload = shortcut(field, values[field], bytes, at + 1)
    end
    if not next_at then
      if code <= Op.CHECK then need_locks() else need_roll_call() end
      local operation = Operations[code]
      local given
      given, next_at = operation.unpack(bytes, at + 1)
      answer, payload = operation.run(field, given)
    end
    at, count = next_at, count + 1
    answers[count] = answer
    if payload then
      count = count + 1
      answers[count] = payload
    end
    if work > MAX_WORK then break end
  end
  if open_locks then Locks.save() end
  return count
end

-- The middle of the Report, which routine calls do not change.
local function pack_standing(roster)
  return pack(format_of('Report', [[offset corrections epoch cause stage opens_at is_complete roster_version
    session announced missing_until roster]]),
    Meta.offset, Meta.corrections, Meta.epoch, Meta.cause, Meta.stage, Meta.opens_at, Meta.is_complete and 1 or 0,
    Meta.roster_version, Me.session, Me.announced, Meta.missing_until, #roster, roster)
end

local function run(keys, arguments, full)
  local sequence, follows, answered, answered_at, poll, token_floor, leases, first_operation
  sequence, follows, answered, answered_at, earliest, poll, vouched_at, token_floor, leases, first_operation =
    unpack_from(format_of('Header', [[sequence follows answered answered_at earliest poll vouched_at token_floor
      leases]]), arguments[2])
  is_full, work, open_locks, outboxes = full, 0, false, false
  Memory.recall_sender(arguments[1])
  local pulse = Fields.begin(keys[1], arguments)
  Meta = Memory.recall_meta(keys[1], pulse)
  Me = Batch.poll == poll and Batch.meta == Meta and Meta.servers[Batch.server]
  local is_familiar = Me and not has_gone_back(answered, answered_at)
  if is_familiar then
    Clock.read()
  else
    local refusal = load(pulse, answered, answered_at)
    if refusal then return refusal end
  end

  -- A batch that ran without the one in front of it would cover up a rollback between the two.
  local meta, me, status, count = Meta, Me, Status.DONE, 1
  local is_current = sequence >= me.sequence and follows <= me.sequence
  if not is_familiar and Batch.epoch ~= meta.epoch then
    status = Status.OTHER_EPOCH -- the server must bring its copy of the roster, and its leases
  else
    if Batch.saw_step and is_current then
      need_roll_call()
      Epoch.correct_clock(answered)
    end
    -- Its sender has given up on it, or a later batch may have cleaned up after this one.
    if now > earliest + Limit.TIMEOUT or not is_current then status = Status.LATE end
  end

  local is_done = status == Status.DONE
  if is_done then
    -- One field stands for all of a server's waiters. One that has lapsed comes back in a new session,
    -- sees that in its reply, and asks again for each of them.
    local contact = Clock.advance()
    if me.heard + Limit.PRESENCE <= contact or not is_familiar and me.epoch ~= meta.epoch then
      me.session, is_familiar = sequence, false
    end
    me.sequence, me.heard, me.leases = sequence, contact, leases
    if meta.last_token < token_floor then meta.last_token = token_floor end
    if not is_familiar then attend() end
    local succeeded, outcome = pcall(run_operations, arguments, first_operation, Gate.set() and Shortcuts)
    if not succeeded then
      -- A failure of Redis itself comes as a table, and is nothing that one operation did.
      if type(outcome) ~= 'string' then error(outcome) end
      return Status.FAILED .. pack(format_of('Failure', 'operation message'), running, #outcome, outcome)
    end
    count = outcome
  end

  meta.writes = meta.writes + 1
  pulse = pack(format_of('Pulse', 'version writes last_call contact contact_at last_token'),
    Limit.FORMAT_VERSION, meta.writes, now, meta.contact, meta.contact_at, meta.last_token)
  if is_done and is_routine then
    local trace = pack(format_of('Contact', 'seen sequence heard session leases'),
      me.seen, sequence, me.heard, me.session, leases)
    if not is_familiar then
      me.front, me.standing = me.bytes:sub(1, -#trace - 1), pack_standing('')
      Memory.keep(keys[1], poll)
    end
    Fields.flush(pulse, me.front .. trace)
    meta.pulse = pulse
  else
    if not is_routine then Epoch.save(is_done, pulse) end
    me.standing = pack_standing(is_done and Batch.seen ~= meta.roster_version and Fields.get('roster') or '')
  end
  local notes = outboxes and Notes.deliver() or Blank.TEXT
  if count == 2 then return status .. pulse .. me.standing .. notes .. answers[2] end
  if count == 3 then return status .. pulse .. me.standing .. notes .. answers[2] .. answers[3] end
  answers[1] = status .. pulse .. me.standing .. notes
  return concat(answers, '', 1, count)
end
