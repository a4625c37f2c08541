-- What a server sends and what it gets back. src/store/wire/ is the other half.
--
--   KEYS[1]    the shard
--   ARGV[1]    the header, read below
--   ARGV[2]    the operations, packed end to end, each behind a one-byte code
--   ARGV[3..]  for each operation, the field of the lock that it concerns
--
-- Numbers travel as packed doubles or integer replies: as text, Lua would round a token.

local pack, unpack_from, byte = struct.pack, struct.unpack, string.byte

local Batch = { work = 0, opened = {} }
Batch.server,      -- who sends it
Batch.sequence,    -- rises with each batch that this server sends to this shard
Batch.epoch,       -- the epoch that the server knows
Batch.deadline,    -- the server has given up on it by then
Batch.vouched_at,  -- no later than the start of the poll that named this primary
Batch.token_floor, -- the highest token that the server has seen here
Batch.pause_ms,
Batch.silence_ms,  -- if not 0, a shard that had no call for this long may have had a successor
Batch.present,     -- 1: the server has waiters here, or must shut out an earlier batch
Batch.new_redis,   -- 1: this Redis is known never to have held a lock
Batch.replid,      -- the history that the poll reached, if it could tell
Batch.term,        -- Sentinel's config-epoch
Batch.channels =   -- the prefix of the channels for notes
  unpack_from('<ddddddI4I4BBBc0Bc0Hc0', ARGV[1])

-- Batch.work counts roughly in microseconds. Operations left over at the limit are sent again.
local MAX_WORK = 1500
Batch.limit = MAX_WORK

-- Reading a crowded lock can take more than a whole batch may. The dearest read raises the limit by
-- its own cost and as much again, or each batch would pay for it and then do next to nothing.
function Batch.pay_for_read(work)
  Batch.work, Batch.limit = Batch.work + work, math.max(Batch.limit, MAX_WORK + 2 * work)
end

-- An operation takes (field, bytes, position) and returns (answer, position of the next one).
-- Its answer is a holder's record, one of these, or a list that starts with one.
local Answer = {
  NO = 0,
  YES = 1,
  RECOVERING = 2,
  LOST = 3,
  FULL = 4,
  OTHER_MODE = 5,
  NOT_REENTRANT = 6,
  TOO_MANY_HOLDERS = 7,
  TOO_MANY_WAITERS = 8,
  AGAIN = 9,        -- made progress but ran out of work
  AFTER_POLL = 10,  -- send it again once the primary has been vouched for anew
  HELD = 11,
  QUEUED = 12,
  STATE = 13,
  NAMES = 14,
  SWEPT = 15,
}
