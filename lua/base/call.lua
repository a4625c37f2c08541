-- What one script call knows. src/script/ states the codes and layouts, and makes from each layout
-- the functions `unpack_NAME`, `read_NAME` (into a table that exists) and `pack_NAME`.
--
-- Where Redis keeps the definitions as a Function, these outlive the call. Every call sets them
-- first, some to tables from the Memory.

local call, pack, unpack_from, byte = redis.call, struct.pack, struct.unpack, string.byte
local min, max, concat = math.min, math.max, table.concat

local Sender -- who has sent the batch
local Meta   -- the shard's own record
local Me     -- the sender's Member and Contact

local redis_time  -- Redis's own clock
local now         -- shard time. A whole batch happens at this one moment
local earliest, vouched_at -- from the Header
local is_full     -- Redis is out of memory
local longest_ttl -- what the Gate lets through
local open_locks, outboxes -- each false until it is needed

-- Roughly in microseconds. Operations left over at the limit are sent again.
local work
local MAX_WORK = 1500

-- EVAL defines every function in every call, so the other folders are defined only when needed.
local need_locks, define_roll_call
local Crowd, Holders, Locks, Notes, Permits, Queue, Servers, Tombstones, Undo
local Epoch, Migration, RollCall, Roster
local Operations = {}
