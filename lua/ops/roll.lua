-- roll: every server's Member and Contact.
--   in:   nothing
--   out:  ROLL

local Roster = require('roster/roster')
local Contact = require('layouts/Contact')
local Member = require('layouts/Member')
local Roll = require('layouts/Roll')

local function roll(call)
  local servers = {}
  for i, member in ipairs(Roster.all(call)) do
    servers[i] = Member.pack(member) .. Contact.pack(Roster.contact_of(call, member.id))
  end
  return Answer.ROLL, Roll.pack({ servers = table.concat(servers) })
end

return { layout = require('layouts/Nothing'), run = roll }
