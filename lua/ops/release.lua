-- release: ends a lease and lets the next waiter in.
--   in:   Release
--   out:  YES | NO if it had ended already

local Holders = require('locks/holders')
local Locks = require('locks/locks')
local Tombstones = require('locks/tombstones')
local Turns = require('locks/turns')

local function release(call, field, lease)
  Tombstones.add(call, field, lease)
  local lock = Locks.open(call, field)
  local holder = Holders.find(call, lock, lease)
  if not holder or holder.marks >= Mark.RELEASED then return Answer.NO end
  local was_running = holder.expires > call.now
  Holders.finish(call, lock, holder, Mark.RELEASED, lease.waives_min_hold)
  Turns.advance(call, lock)
  return was_running and Answer.YES or Answer.NO
end

return { layout = require('layouts/Release'), run = release }
