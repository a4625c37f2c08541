-- Which servers are in touch. One field per server stands for all its waiters, so they cost
-- nothing to keep and all die at once. A server that lapses comes back in a new session,
-- sees that in its reply, and asks again for each of its waiters.

local Presence = { session = 0 }
do
  local FORMAT = '<dddd'
  local LIFETIME_US = 3500000

  local function field_of(server)
    return pack('<c1d', 's', server)
  end

  -- The session that this field keeps alive, if any, and the last batch that it has seen.
  local function read(field)
    local stored = Fields.get(field)
    if not stored then return nil, 0 end
    local session, epoch, alive_until, sequence = unpack_from(FORMAT, stored)
    return epoch == Meta.epoch and alive_until > Meta.queue_clock and session or nil, sequence
  end

  function Presence.is_alive(server, session)
    return read(field_of(server)) == session
  end

  -- False if a later batch from this server has run: it may have cleaned up after this one.
  function Presence.check_in()
    local field = field_of(Batch.server)
    local session, sequence = read(field)
    if Batch.sequence < sequence then return false end
    if Batch.present == 1 then
      Presence.session = session or Batch.sequence
      Fields.set(field,
        pack(FORMAT, Presence.session, Meta.epoch, Meta.queue_clock + LIFETIME_US, Batch.sequence))
    end
    return true
  end

  function Presence.sweep(field)
    if read(field) then return false end
    Fields.set(field, false)
    return true
  end
end
