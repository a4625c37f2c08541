-- Recovery by roll call. In a new epoch each server joins with its copy of the roster, writes its
-- leases back and reports. docs/guarantees.md says why the pause may end once all have.

RollCall = {}
do
  function RollCall.await(server, is_awaited)
    if server.awaited ~= is_awaited then
      server.awaited, Meta.awaited = is_awaited, Meta.awaited + (is_awaited and 1 or -1)
    end
  end

  local function shifted(lost_at, shift)
    return lost_at > 0 and max(1, min(lost_at + shift, Meta.began)) or 0
  end

  -- Enters a server from an earlier epoch, whose times are off by `shift`. One that was missing
  -- then has no short lease, so only long callers wait for it, and only for the time that is left.
  function RollCall.expect(server, shift)
    server.lost_at = shifted(server.lost_at, shift)
    server.seen, server.announced, server.since = 0, 0, Roster.change()
    RollCall.await(server, server.state ~= State.MISSING)
    server.heard = Meta.contact - (server.awaited and 0 or server.grace + Limit.MARGIN)
    if server.awaited then Epoch.cover(server.grace) end
  end

  -- A copy with standing is complete, so it replaces whatever older sources have said. Any other
  -- copy can only add to them.
  local function merge(join, has_standing)
    local before, servers, is_listed, at, shift = Roster.all(), {}, {}, 1, now - join.as_of
    while at <= #join.roster do
      local member
      member, at = unpack_member(join.roster, at)
      local server = Servers.get(member.id)
      if server.epoch ~= Meta.epoch then
        local is_more = server.state == State.ABSENT or member.is_forgotten
          or (server.state == State.MISSING and member.state ~= State.MISSING and not server.is_forgotten)
        if has_standing or is_more then
          local reach = has_standing and 0 or server.reach
          read_member(server, pack_member(member), 1)
          server.reach = max(server.reach, reach)
          RollCall.expect(server, shift)
        else
          server.reach = max(server.reach, member.reach)
          if server.lost_at > 0 then server.lost_at = max(server.lost_at, shifted(member.lost_at, shift)) end
        end
      end
      if server.state ~= State.ABSENT then servers[#servers + 1], is_listed[server] = server, true end
    end
    for _, server in ipairs(before) do
      if has_standing and not is_listed[server] and server.epoch ~= Meta.epoch then
        Roster.erase(server)
      elseif not is_listed[server] then
        servers[#servers + 1] = server
      end
    end
    Roster.replace(servers)
    Meta.is_complete = has_standing
  end

  -- A copy has standing while nobody can have counted its server gone. The server judges that by
  -- its own clock, which may have stood still, so Redis's must agree. A newcomer that the others had
  -- not seen may have copied a shard that was rolled back.
  local function join_epoch()
    local join = Sender.join ~= '' and Meta.stage ~= Stage.OPEN and unpack_join(Sender.join, 1)
    local has_standing = join and join.has_standing and join.announced > 0
      and redis_time - join.vouched_at < Sender.grace
    if join and join.roster ~= '' and not Meta.is_complete then merge(join, has_standing) end
    Me.announced = has_standing and Me.state == State.LIVE and min(join.announced, Me.reach) or 0
    Me.epoch, Me.heard, Me.seen = Meta.epoch, Meta.contact, 0
    RollCall.await(Me, true)
  end

  local function enrol()
    local is_news = Me.state ~= State.LIVE or Me.is_forgotten or Sender.reach > Me.reach
    if is_news or Sender.reach ~= Me.reach then
      local since = Me.since
      Roster.all()
      if Me.state ~= State.LIVE then Me.announced = 0 end
      if not Me.awaited then Me.lost_at = 0 end
      Me.state, Me.is_forgotten, Me.grace, Me.about = State.LIVE, false, Sender.grace, Sender.about
      Me.reach, Me.announced = Sender.reach, min(Me.announced, Sender.reach)
      Roster.update(Me)
      Epoch.cover(Me.grace)
      if is_news then Roster.hurry() else Me.since = since end
    end
  end

  local function report()
    RollCall.await(Me, false)
    if Me.lost_at > 0 then
      Me.lost_at = 0
      Roster.update(Me)
      Roster.hurry()
    end
  end

  -- The short leases of those who did not report have ended. Their long ones may not have.
  local function end_full_pause()
    local servers = Roster.all()
    for _, server in ipairs(servers) do
      if server.awaited then
        if Meta.has_lost_data and not server.is_forgotten then server.lost_at = Meta.began end
        if server.epoch ~= Meta.epoch then
          RollCall.await(server, false)
          server.heard = Meta.contact - server.grace - Limit.MARGIN
        end
      end
    end
    Roster.replace(servers)
    Roster.tidy()
  end

  -- A live server that has not yet seen the sender's entry as it is now.
  local function unaware()
    for _, server in ipairs(Roster.all()) do
      if server ~= Me and server.state == State.LIVE and server.seen < Me.since then return server end
    end
  end

  local function announce()
    local server = unaware()
    if server and Meta.stage == Stage.OPEN and Roster.is_silent(server) then
      Roster.tidy()
      server = unaware()
    end
    if not server then Me.announced = Me.reach end
  end

  function RollCall.attend()
    if Me.epoch ~= Meta.epoch then join_epoch() end
    enrol()
    if Me.awaited and Sender.has_restored then report() end
    if Meta.stage == Stage.PAUSED or Meta.stage == Stage.UNFENCED then
      if Meta.is_complete and Meta.awaited == 0 and not Meta.has_old_records then
        Epoch.open()
      elseif Meta.contact >= Meta.opens_at then
        end_full_pause()
        Epoch.open()
      end
    end
    -- On a roster that may be incomplete, some server that should know would not be asked.
    if Me.announced < Me.reach and Meta.is_complete then announce() end
  end

  local function waiting(answer, reason, left, test)
    local wait = { reason = reason, left = max(left, 0), count = 0, first = '' }
    for _, server in ipairs(Roster.all()) do
      if test(server) then
        wait.count = wait.count + 1
        if wait.count == 1 then wait.first = pack_member(server) end
      end
    end
    return answer, pack_wait(wait)
  end

  -- The answer to a call with this ttl that the Gate does not let through.
  function RollCall.refuse(ttl)
    if Meta.stage ~= Stage.OPEN then
      return waiting(Answer.RECOVERING, Reason.PAUSE, Meta.opens_at - Meta.contact, function(server)
        return server.awaited
      end)
    end
    local left = min(Meta.missing_until, Meta.missing_since + Limit.MARGIN + ttl) - earliest
    if left > 0 then return waiting(Answer.RECOVERING, Reason.MISSING, left, Roster.is_missing) end
    local server = unaware()
    left = server and server.heard + server.grace + Limit.MARGIN - Meta.contact or 0
    return waiting(Answer.ANNOUNCING, Reason.ANNOUNCING, left, function(other)
      return other == server
    end)
  end

  -- The answer to the renewal of a lease that somebody may yet write back.
  function RollCall.doubt()
    if Gate.expects_leases() then return RollCall.refuse(2 ^ 52) end
    return waiting(Answer.RECOVERING, Reason.PAUSE, Meta.full_pause_end - now, function() end)
  end
end
