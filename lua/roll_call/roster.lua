-- The servers that may have confirmed a lease that somebody still believes in. The field `roster`
-- has their Members end to end, as each server copies it. Every change raises its version.

Roster = {}
do
  function Roster.all()
    if not Meta.roster then
      local bytes, at, members, fields = Fields.get('roster') or '', 1, {}, {}
      while at <= #bytes do
        members[#members + 1], at = unpack_member(bytes, at)
        fields[#members] = Servers.field(members[#members].id)
      end
      Fields.prefetch(fields)
      for i, member in ipairs(members) do
        members[i] = Servers.get(member.id)
        if members[i].state == State.ABSENT then read_member(members[i], pack_member(member), 1) end
      end
      Meta.roster = members
    end
    return Meta.roster
  end

  -- Returns the version that this call will leave.
  function Roster.change()
    if not Meta.roster_changed then Meta.roster_version, Meta.roster_changed = Meta.roster_version + 1, true end
    return Meta.roster_version
  end

  local function position(server)
    for i, listed in ipairs(Roster.all()) do
      if listed == server then return i end
    end
  end

  -- Call it after changing a server's Member.
  function Roster.update(server)
    if not position(server) then table.insert(Meta.roster, server) end
    server.since = Roster.change()
    Servers.put(server)
    Roster.sum_up_missing()
  end

  -- The same for many servers at once, in place of the whole roster.
  function Roster.replace(servers)
    Roster.change()
    Meta.roster = servers
    for _, server in ipairs(servers) do Servers.put(server) end
    Roster.sum_up_missing()
  end

  -- Deletes a server's field; the caller takes it off the list.
  function Roster.erase(server)
    -- A server that misses its field can tell by this that it was pruned, and not rolled back.
    if server.epoch == Meta.epoch then Meta.pruned_at = max(Meta.pruned_at, server.heard) end
    RollCall.await(server, false)
    server.state, server.announced = State.ABSENT, 0
    Servers.put(server)
  end

  function Roster.remove(server)
    local at = position(server)
    if not at then return end
    table.remove(Meta.roster, at)
    Roster.erase(server)
    Roster.change()
    Roster.sum_up_missing()
  end

  -- Tells the others to call now, and not at their next probe.
  function Roster.hurry()
    Notes.send(Limit.EVERYONE, NoteKind.ROSTER, '', Sender.shard)
  end

  function Roster.leases_end(server)
    return server.lost_at + Limit.MARGIN + server.reach
  end

  function Roster.is_missing(server)
    return server.lost_at > 0 and not server.is_forgotten and server.reach > server.grace
  end

  function Roster.sum_up_missing()
    Meta.missing_since, Meta.missing_until = 0, 0
    for _, server in ipairs(Roster.all()) do
      if Roster.is_missing(server) then
        Meta.missing_since = max(Meta.missing_since, server.lost_at)
        Meta.missing_until = max(Meta.missing_until, Roster.leases_end(server))
      end
    end
  end

  -- By then it has lost its standing, and its short leases have ended.
  function Roster.is_silent(server)
    return Meta.contact - server.heard >= server.grace + Limit.MARGIN
  end

  -- A silent server is gone. It stays until its long leases have been adopted or must have ended.
  function Roster.tidy()
    local kept, has_changed = {}, false
    for _, server in ipairs(Roster.all()) do
      local is_needed = true
      if server ~= Me and Roster.is_silent(server) then
        local state = server.lost_at > 0 and State.MISSING or State.GONE
        if state ~= server.state then
          has_changed, server.state, server.announced, server.since = true, state, 0, Roster.change()
        end
        is_needed = server.reach > server.grace
          and (server.lost_at == 0 or Me.announced == 0 or earliest < Roster.leases_end(server))
      end
      if is_needed then
        kept[#kept + 1] = server
      else
        has_changed = true
        Roster.erase(server)
      end
    end
    if has_changed then Roster.replace(kept) end
  end

  function Roster.save()
    local members = {}
    for i, server in ipairs(Roster.all()) do members[i] = pack_member(server) end
    Fields.set('roster', #members > 0 and concat(members))
  end
end
