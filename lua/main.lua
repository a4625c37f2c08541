-- Runs a batch, if this is the right primary and the batch is still current.
--
--   KEYS[1]    the shard
--   ARGV[1]    the Sender
--   ARGV[2]    the Header, and then the operations, each behind its code
--   ARGV[3..]  for each operation, the field of the lock that it concerns
--   reply      a Status, then for most a Report and the answers to the operations that were run

local function attend()
  Me.seen = Sender.seen
  if Meta.stage ~= Stage.OPEN or Me.epoch ~= Meta.epoch or Me.state ~= State.LIVE or Me.awaited
    or Me.reach ~= Sender.reach or Me.announced < Me.reach or Me.seen ~= Meta.roster_version
  then
    need_roll_call()
    RollCall.attend()
  end
end

local function run(keys, arguments, full)
  local sequence, follows, answered, answered_at, poll, token_floor, leases, first_operation
  sequence, follows, answered, answered_at, earliest, poll, vouched_at, token_floor, leases, first_operation =
    unpack_from(format_of('Header', [[sequence follows answered answered_at earliest poll vouched_at token_floor
      leases]]), arguments[2])
  is_full, work, open_locks, outboxes = full, 0, false, false

  local key = keys[1]
  Memory.recall_sender(arguments[1])
  local pulse = Fields.begin(key, arguments)
  Meta = Memory.recall_meta(key, pulse)
  Me = Sender.poll == poll and Sender.meta == Meta and Meta.servers[Sender.server]
  local is_familiar = Me and not has_gone_back(answered, answered_at)
  if is_familiar then
    Clock.read()
  else
    local refusal = load(pulse, answered, answered_at)
    if refusal then return refusal end
    -- The server must bring its copy of the roster, and its leases.
    if Sender.epoch ~= Meta.epoch then return finish(Status.OTHER_EPOCH, 1) end
  end

  -- A later batch may have cleaned up after this one. And one that ran without the one in front of
  -- it would cover up a rollback between the two.
  local me = Me
  local last = me.sequence
  if sequence < last or follows > last then return finish(Status.LATE, 1) end
  if Sender.saw_step then
    need_roll_call()
    Epoch.correct_clock(answered)
  end
  if now > earliest + Limit.TIMEOUT then return finish(Status.LATE, 1) end

  -- One field stands for all of a server's waiters. One that has lapsed comes back in a new session,
  -- sees that in its reply, and asks again for each of them.
  local contact = Clock.advance()
  if me.heard + Limit.PRESENCE <= contact or not is_familiar and me.epoch ~= Meta.epoch then
    me.session, is_familiar = sequence, false
  end
  me.sequence, me.heard, me.leases = sequence, contact, leases
  if Meta.last_token < token_floor then Meta.last_token = token_floor end
  if not is_familiar then attend() end

  local succeeded, outcome = pcall(run_operations, arguments, first_operation, Gate.set() and Shortcuts)
  if not succeeded then return failure(outcome) end
  return finish(Status.DONE, outcome, is_familiar, key, poll)
end
