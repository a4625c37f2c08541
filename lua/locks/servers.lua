-- Each server has a field: its Member, which others copy, and then its Contact.

Servers = {}

function Servers.field(id)
  return pack('<c1d', 'S', id)
end

-- A server that has no field is ABSENT.
function Servers.get(id)
  if id == Batch.server then return Me end
  Batch.servers = Batch.servers or {}
  local server = Batch.servers[id]
  if not server then
    local bytes = Fields.get(Servers.field(id)) or Blank.SERVER
    local at
    server, at = unpack_member(bytes, 1)
    read_contact(server, bytes, at)
    server.id, Batch.servers[id], Batch.work = id, server, Batch.work + 3
  end
  return server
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
