-- forget: an operator declares a server and its clients dead. That ends its claims, and never the pause.
--   in:   Forget
--   out:  YES | NO if it is not on the roster | LIVE

local Roster = require('roster/roster')

local function forget(call, _, given)
  local member = Roster.find(call, given.server)
  if not member then return Answer.NO end
  if Roster.is_running(member) and Roster.has_joined(call, member) then return Answer.LIVE end
  member.claims = ''
  member.is_forgotten = true
  Roster.update(call, member)
  return Answer.YES
end

return { layout = require('layouts/Forget'), run = forget }
