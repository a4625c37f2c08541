-- Runs a batch, if this is the right primary and the batch is still current.
-- docs/protocol.md explains the rules. A comment such as [vouch] names one of them.
--
--   KEYS[1]    the shard
--   ARGV[1]    the Sender
--   ARGV[2]    the Header, and then the operations, each behind its code
--   ARGV[3..]  for each operation, the field of the lock that it concerns
--   reply      a Status, then for most the Meta, the sender's Contact, the News and the answers
--
-- A call with only one argument is a poll, for roster/number.lua.

local Call = require('base/call')
local Clock = require('base/clock')
local Fields = require('base/fields')
local Notes = require('base/notes')
local Gaps = require('roster/gaps')
local History = require('roster/history')
local Batch = require('ops/batch')

-- [late-batch] A later batch may have cleaned up after this one. And one that ran without the one in
-- front of it would cover up a rollback between the two.
local function is_out_of_order(call)
  local last = call.contact.sequence
  return call.header.sequence < last or call.header.follows > last
end

-- [deaf-server] Whatever a server that gets no replies took, nobody would be told of.
local function is_in_vain(call)
  return call.now > call.header.earliest + Limit.TIMEOUT or not call.header.has_had_reply
end

-- One Contact stands for all of a server's waiters. One that has lapsed comes back in a new session,
-- sees that in its reply, and asks again for each of them.
local function check_in(call)
  local meta, contact, header = call.meta, call.contact, call.header
  if contact.epoch ~= meta.epoch or contact.heard + Limit.PRESENCE <= meta.contact then
    contact.session = header.sequence
  end
  contact.sequence = header.sequence
  contact.heard = meta.contact
  contact.seen = header.seen
  contact.leases = header.leases
  -- [token-floor]
  if meta.last_token < header.token_floor then meta.last_token = header.token_floor end
end

local function has_nothing_to_settle(call)
  return call.meta.stage == Stage.OPEN and call.me.state == State.LIVE and call.contact.epoch == call.meta.epoch
    and call.contact.announced >= call.me.since and call.contact.claims == call.header.claims_revision
end

local function reply(call, status, answers)
  local changes = ''
  if call.roster_changed then require('roster/roster').save(call) end
  if status == Status.DONE and call.header.seen ~= call.meta.roster_version then
    changes = require('roster/roster').changes_since(call, call.header.seen)
  end
  local meta, contact = Call.finish(call, status == Status.DONE)
  local notes = Notes.deliver(call)
  local news = struct.pack(format_of('News', 'now roster notes'), call.now, #changes, changes, #notes, notes)
  return status .. meta .. contact .. news .. answers
end

return function(keys, arguments, is_full)
  if #arguments == 1 then return require('roster/number').draw(arguments[1]) end
  local call, refusal = Call.begin(keys[1], arguments, is_full)
  if not call then return refusal end
  Clock.read(call)
  local history
  history, refusal = History.identify(call)
  if not history then return refusal end

  local cause = History.cause_of_loss(call, history)
  if cause then require('roster/epoch').begin(call, history, cause) end
  if call.sender.has_left then
    History.mark_as_left(call)
    Call.finish(call, false)
    return Status.LEFT
  end
  -- The server must bring its copy of the roster, and its leases.
  if call.sender.epoch ~= call.meta.epoch then return reply(call, Status.OTHER_EPOCH, '') end

  if is_out_of_order(call) then return reply(call, Status.LATE, '') end
  Clock.reconcile(call)
  if call.has_gone_back then Gaps.assume_one(call) end
  if is_in_vain(call) then return reply(call, Status.LATE, '') end

  Clock.advance(call)
  Gaps.look_for_one(call)
  check_in(call)
  if not has_nothing_to_settle(call) then require('roster/roll_call').attend(call) end
  -- From here on the call's times are fixed.
  Clock.limit_belief(call)

  local succeeded, outcome = pcall(Batch.run, call, arguments)
  if succeeded then return reply(call, Status.DONE, outcome) end
  -- A failure of Redis itself looks the same, and is nothing that one operation did.
  Fields.raise_if_unreadable(call)
  return Status.FAILED .. struct.pack(format_of('Failure', 'operation message'), call.running, #outcome, outcome)
end
