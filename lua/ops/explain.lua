-- explain: goes in place of an acquire whose claim the other servers have not seen, and says why it waits.
--   in:   nothing
--   out:  RECOVERING

local Gate = require('roster/gate')

return { layout = require('layouts/Nothing'), run = Gate.wait_for_others }
