-- [number] Some services tell a script nothing of their replication. There, a number in the Function's
-- memory stands in for the replication id: a node has none after a restart, a promotion or a full sync.
-- Unlike the cache, this is state that a rule rests on. Only servers with --redis-single-primary use it.

local Number = {}

local drawn = false

-- A server's poll. The proposal is the name of this release's Function, a colon, and the server's id.
function Number.draw(proposal)
  if not drawn then drawn = proposal .. '.' .. table.concat(redis.call('TIME'), '.') end
  return drawn
end

function Number.get()
  return drawn
end

-- The name of the history. Two releases that run side by side have a number each, so it has the last
-- two. A release whose own number is not among them begins an epoch, and keeps the other's.
function Number.history(stored, own)
  local release, others = own:match('^[^:]*'), ''
  for number in stored:gmatch('%S+') do
    if number == own then return stored end
    if others == '' and number:match('^[^:]*') ~= release then others = ' ' .. number end
  end
  return own .. others
end

return Number
