-- Each server has a field: its Member, which others copy, and then its Contact.

Servers = {}

function Servers.field(id)
  return pack('<c1d', 'S', id)
end

function Servers.get(id)
  if Meta.servers[id] then return Meta.servers[id] end
  work = work + 3
  return read_server(id, Servers.field(id))
end

-- The sender's own field is written in any case.
function Servers.put(server)
  if server ~= Me then
    Fields.set(Servers.field(server.id), server.state ~= State.ABSENT and pack_member(server) .. pack_contact(server))
  end
end

function Servers.is_present(id, session)
  local server = Servers.get(id)
  return server.session == session and server.state == State.LIVE and server.epoch == Meta.epoch
    and server.heard + Limit.PRESENCE > Meta.contact
end
