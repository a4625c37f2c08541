-- inspect: shows a lock, and can ask for a note whenever its holders change. A large crowd takes
-- several calls, each going on from a page.
--   in:   Inspect
--   out:  STATE | RECOVERING
do
  local PAGES = 64

  local function show(records, holder)
    local ends = Holders.ends(holder)
    if ends <= now then return end
    local hold_until = holder.hold_until
    -- A lease that only a loss of data holds up shows as lingering.
    if holder.expires <= now then holder.hold_until = ends end
    records[#records + 1], holder.hold_until = pack_record(holder), hold_until
  end

  local function waiters(lock, most)
    local shown, key = {}, lock.first
    for _ = 1, min(most, lock.waiting) do
      local waiter = Queue.get(lock, key)
      if #waiter.askers == 0 then Queue.remove(lock, waiter) else shown[#shown + 1] = pack_place(waiter) end
      key = waiter.after
    end
    return concat(shown)
  end

  Operations[Op.INSPECT] = { unpack = unpack_inspect, run = function(field, inspect)
    if Meta.stage ~= Stage.OPEN and not inspect.allow_incomplete then return RollCall.refuse(0) end
    local lock, records, page = Locks.open(field), {}, inspect.from_page
    if inspect.watch_for > 0 then lock.watched_until, lock.dirty = now + inspect.watch_for, true end
    if page == 0 and lock.holder then show(records, lock.holder) end
    while lock.crowd > 0 and page < PAGES and (page == inspect.from_page or work <= MAX_WORK) do
      if lock.pages:find(string.char(page), 1, true) then
        for _, holder in ipairs(Crowd.on_page(lock, string.char(page))) do show(records, holder) end
        work = work + #records / 8
      end
      page = page + 1
    end
    local shown = waiters(lock, inspect.waiters)
    return Answer.STATE, pack_lock_page({
      records = concat(records), places = shown, waiting = lock.waiting,
      next_page = lock.crowd > 0 and page % PAGES or 0,
    })
  end }
end
