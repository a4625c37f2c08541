-- sweep: removes what has ended and that nobody has come back for. All servers share one cursor
-- and one pace, so a fleet sweeps no harder than one server.
--   in:   nothing
--   out:  {SWEPT, us until the next step is due}
do
  local STEP = 128
  local SOON_US, SLOWEST_US = 5000, 900000
  local FULL_ROUND_US = 120000000

  local function sweep_lock(field)
    return Locks.open(field).dirty
  end

  local function sweep_waiter(field)
    local waiter = Queue.get(field:sub(2))
    local lock = waiter and #waiter.askers == 0 and Locks.open(waiter.field)
    if lock then Queue.remove(lock, waiter) end
    return lock
  end

  local sweepers = { l = sweep_lock, w = sweep_waiter, s = Presence.sweep, t = Tombstones.sweep }

  local function step()
    local cursor, fields = Fields.scan(Meta.sweep_cursor, '*', STEP)
    local removed = 0
    for _, field in ipairs(fields) do
      -- What is passed over here comes up in the next round.
      if Batch.work > 2 * Batch.limit then break end
      local sweeper = sweepers[field:sub(1, 1)]
      if sweeper and sweeper(field) then removed = removed + 1 end
    end
    Meta.sweep_cursor = cursor
    if removed > STEP / 20 then return SOON_US end
    return math.max(SOON_US, math.min(SLOWEST_US, math.floor(FULL_ROUND_US * STEP / (Fields.count() + 1))))
  end

  Operations[9] = function(_, _, at)
    if Meta.next_sweep <= now or Meta.next_sweep > now + SLOWEST_US then
      Meta.next_sweep = now + step()
    end
    return { Answer.SWEPT, Meta.next_sweep - now }, at
  end
end
