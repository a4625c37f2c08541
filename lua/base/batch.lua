-- What one script call knows. src/script/ states the codes and layouts, and makes from each layout
-- the functions `unpack_NAME`, `read_NAME` (into a table that exists) and `pack_NAME`.
--
-- Where Redis keeps the definitions as a Function, these tables outlive the call. So every call
-- starts by filling them anew.

local call, pack, unpack_from, byte = redis.call, struct.pack, struct.unpack, string.byte
local min, max = math.min, math.max

local Batch = {} -- the Header, and the notes of this call
local Meta = {}  -- the shard's own record
local Me = {}    -- the sender's Member and Contact
local now        -- shard time. A whole batch happens at this one moment

-- EVAL defines every function in every call, so the other folders are defined only when needed.
local need_locks, need_roll_call
local Crowd, Holders, Locks, Notes, Queue, Servers, Tombstones, Undo
local Epoch, Migration, RollCall, Roster
local Operations = {}

-- Batch.work counts roughly in microseconds. Operations left over at the limit are sent again.
local MAX_WORK = 1500
