-- check: tells a server whether a lease that it remembers is still in the way.
--   in:   LeaseKey
--   out:  LEASE | NO

local Holders = require('locks/holders')
local Locks = require('locks/locks')
local Record = require('layouts/Record')

local function check(call, field, lease)
  local holder = Holders.find(call, Locks.open(call, field), lease)
  if not holder then return Answer.NO end
  return Answer.LEASE, Record.pack(holder)
end

return { layout = require('layouts/LeaseKey'), run = check }
