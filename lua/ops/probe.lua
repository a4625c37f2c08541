-- probe: the call of a server that has nothing else to send. It looks after the roster, and sweeps
-- away what has ended and that nobody has come back for. All servers share the sweep's cursor and
-- pace, and only the one whose step found much is told to hurry.
--   in:   Probe
--   out:  YES if there is more to do at once | NO
do
  local STEP = 128

  local sweepers = {}

  function sweepers.L(field)
    local lock = Locks.open(field)
    local before = lock.crowd
    if before > 0 then Crowd.prune(lock) end
    return before - lock.crowd + (lock.dirty and not lock.was_pruned and 1 or 0)
  end

  -- Most fields of a crowded lock are not its own.
  function sweepers.H(field)
    return sweepers.L(field:sub(#pack_lease_key({ key = Limit.NOBODY, serial = 0 }) + 2))
  end

  function sweepers.W(field)
    local lock = Locks.open(unpack_place(Fields.get(field), 1).field)
    local waiter = Queue.find(lock, field:sub(2))
    if waiter and #waiter.askers > 0 then return 0 end
    if waiter then Queue.remove(lock, waiter) else Fields.set(field, false) end
    return 1
  end

  function sweepers.T(field)
    if Gate.expects_leases() then return 0 end
    Fields.set(field, false)
    return 1
  end

  -- After a step that failed, the next only moves on. What is passed over comes up in the next round.
  local function sweep(skips)
    local cursor, fields = Fields.scan(Meta.sweep_cursor, '*', STEP)
    local removed = 0
    for _, field in ipairs(skips and {} or fields) do
      if work > MAX_WORK then break end
      local sweeper = sweepers[field:sub(1, 1)]
      if sweeper and Fields.get(field) then removed = removed + sweeper(field) end
    end
    Meta.sweep_cursor = cursor
    return removed > STEP / 20
  end

  Operations[Op.PROBE] = { unpack = unpack_probe, run = function(_, probe)
    if Meta.stage == Stage.IMPORTING then
      Migration.step()
      return Answer.YES
    end
    local is_due = Clock.is_sweep_due()
    if Meta.stage ~= Stage.OPEN or not (is_due or probe.hurries) then return Answer.NO end
    if is_due then Roster.tidy() end
    Meta.next_sweep = is_due and now + SWEEP_INTERVAL or Meta.next_sweep
    return sweep(probe.skips) and Answer.YES or Answer.NO
  end }
end
