-- From format version 1, whose fields start with a small letter where ours have a capital.
--
-- A server of release 0.1.0 is on no roster. It refuses a `meta` of our version, so it could not
-- write its leases back after a flush. So an epoch that begins without our `meta` begins UNFENCED:
-- our record is in the field `next`, and `meta` is one of version 1 whose pause never ends. If any
-- such server has called by the end of our pause, the shard is fenced and then IMPORTING.

Migration = {}
do
  local OLD_META = '<Bddddd' -- version, epoch, last token, end of the pause, queue clock, last call
  local OLD_HEAD, OLD_RECORD = '<Bc16c16I4d', '<BBc16ddddddddI4I4Hc0'
  local ENDLESS, STEP, OLD_SERVERS = 2 ^ 52, 128, 1

  -- One gone entry stands for all old servers, with the longest reach that has been found.
  local function list_old_servers(reach)
    local server = Servers.get(OLD_SERVERS)
    Roster.all()
    server.state, server.grace, server.about = State.GONE, Sender.grace, 'any\n0.1.0'
    server.reach, server.heard = max(server.reach, reach, Sender.grace), Meta.contact
    Roster.update(server)
  end

  -- Reads Meta where the field `meta` is not ours, and says if an epoch must begin. Version 2 differs
  -- from ours only in having no Pulse, and Meta in its place.
  function Migration.load()
    local version = byte(Fields.get('meta') or '')
    if version == Limit.FORMAT_VERSION then Fields.set('meta', false) end -- somebody has deleted `epoch`
    local stored = Fields.get(version == 2 and 'meta' or 'next')
    Meta = unpack_meta(stored or Blank.META, 1)
    Meta.version, Meta.writes = 2, 0
    if stored then return end
    Meta.stage = Stage.UNFENCED
    return Fields.get('meta') and Cause.UPGRADE or Cause.EMPTY
  end

  -- Lets old servers write back and renew, and never grant.
  function Migration.hold_back()
    local old = Fields.get('meta')
    if not old then
      local rest = pack('<dBBc0Bc0', 0, 1, 1, '0', #Meta.history, Meta.history)
      return Fields.set('meta', pack(OLD_META, 1, now, 0, ENDLESS, 0, 0) .. rest)
    end
    local version, epoch, last_token, pause_until, queue_clock, last_call, at = unpack_from(OLD_META, old)
    if pause_until < ENDLESS then
      Fields.set('meta', pack(OLD_META, version, epoch, last_token, ENDLESS, queue_clock, last_call) .. old:sub(at))
    end
    Meta.last_token = max(Meta.last_token, last_token)
    if last_call > 0 and not Meta.has_old_records then
      Meta.has_old_records = true
      list_old_servers(0)
    end
  end

  -- Merges a lock's old field into it. Old servers may use that field until they are fenced out.
  function Migration.import(lock)
    local field, at = 'l' .. lock.field:sub(2), 1
    local bytes = Fields.get(field) or ''
    if byte(bytes) == 0 then at = select(6, unpack_from(OLD_HEAD, bytes)) end
    while at <= #bytes do
      local old, _ = unpack_record(Blank.RECORD, 1), nil
      local ttl_ms
      old.mode, old.marks, old.key, old.serial, old.token, _, old.acquired, old.expires, old.hold_until,
        _, _, ttl_ms, old.limit, old.details, at = unpack_from(OLD_RECORD, bytes, at)
      old.acquired, old.expires = old.acquired + Meta.offset, old.expires + Meta.offset
      if old.hold_until > 0 then old.hold_until = old.hold_until + Meta.offset end
      old.ttl, old.span, old.epoch = ttl_ms * 1000, max(ttl_ms * 1000, old.expires - now), Meta.epoch
      Undo.forbid(old)
      Holders.save(lock, Holders.merge(lock, old, Holders.find(lock, old)))
      if old.span > Servers.get(OLD_SERVERS).reach then list_old_servers(old.span) end
    end
    if Meta.stage == Stage.IMPORTING and bytes ~= '' then Fields.set(field, false) end
  end

  function Migration.step()
    local cursor, fields = Fields.scan(Meta.sweep_cursor, '[lwst]*', STEP)
    for _, field in ipairs(fields) do
      -- The step is taken again, less what has been removed.
      if work > MAX_WORK then return end
      if field:sub(1, 1) == 'l' then Migration.import(Locks.open('L' .. field:sub(2))) else Fields.set(field, false) end
    end
    Meta.sweep_cursor = cursor
    if cursor == '0' then
      Meta.has_old_records = false
      -- They renewed until they were fenced out, so they count from now.
      list_old_servers(0)
      Epoch.open()
    end
  end

  -- Fences old servers out at the end of the pause. False while their records are being imported.
  function Migration.finish()
    if Meta.stage == Stage.UNFENCED then Fields.set('next', false) end
    if Meta.has_old_records then Meta.stage, Meta.sweep_cursor = Stage.IMPORTING, '0' end
    return not Meta.has_old_records
  end
end
