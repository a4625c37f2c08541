-- All holders of a lock but one. Each has a field, so that no operation on one costs more in a
-- crowd. The lock's Head counts them by Group. To find them, each is listed on one of 64 pages,
-- behind the time at which that page is next due to be looked through for ended leases.

Crowd = {}
do
  local PAGES, DUE_BYTES, LEASE_BYTES = 64, 8, 24
  -- A lease that is held up only by a loss of data may be let go early.
  local DOUBT_CHECK = 1000000

  local function page_of(key)
    return string.char(byte(key) % PAGES)
  end

  local function read_page(lock, page)
    local bytes = Fields.get('P' .. page .. lock.field)
    if not bytes then return 2 ^ 52, '' end
    return unpack_from('<d', bytes), bytes:sub(DUE_BYTES + 1)
  end

  local function write_page(lock, page, due, leases)
    Fields.set('P' .. page .. lock.field, leases ~= '' and pack('<d', due) .. leases)
    local at = lock.pages:find(page, 1, true)
    if leases == '' and at then
      lock.pages = lock.pages:sub(1, at - 1) .. lock.pages:sub(at + 1)
    elseif leases ~= '' and not at then
      lock.pages = lock.pages .. page
    end
    lock.dirty = true
  end

  local function due_of(holder)
    return min(Holders.ends(holder), max(holder.expires, holder.hold_until, now + DOUBT_CHECK))
  end

  function Crowd.groups(lock)
    if not lock.group_list then
      local list, at = {}, 1
      while at <= #lock.groups do list[#list + 1], at = unpack_group(lock.groups, at) end
      lock.group_list, work = list, work + #list
    end
    return lock.group_list
  end

  local function count_in(lock, holder, change)
    local token = holder.mode == Mode.EXCLUSIVE and holder.token or 0
    local groups, packed, own = Crowd.groups(lock), {}, nil
    for _, group in ipairs(groups) do
      if group.mode == holder.mode and group.limit == holder.limit and group.token == token then own = group end
    end
    if not own then
      own = { mode = holder.mode, limit = holder.limit, token = token, newest = 0, count = 0 }
      groups[#groups + 1] = own
    end
    own.newest, own.count, lock.crowd = max(own.newest, holder.token), own.count + change, lock.crowd + change
    for _, group in ipairs(groups) do
      if group.count > 0 then packed[#packed + 1] = pack_group(group) end
    end
    lock.groups, lock.group_list, lock.dirty = concat(packed), false, true
  end

  -- `lease` is a packed LeaseKey.
  function Crowd.get(lock, lease)
    local bytes = Fields.get('H' .. lease .. lock.field)
    if not bytes then return false end
    local holder = unpack_record(bytes, 1)
    work = work + 4 + #bytes / 256
    return Holders.review(lock, holder) and holder
  end

  -- A renewal leaves the page alone: being due too early does no harm.
  function Crowd.put(lock, holder)
    Fields.set('H' .. pack_lease_key(holder) .. lock.field, pack_record(holder))
    if holder.marks ~= 0 then
      local page = page_of(holder.key)
      local due, leases = read_page(lock, page)
      write_page(lock, page, min(due, due_of(holder)), leases)
      lock.due = min(lock.due, due_of(holder))
    end
  end

  function Crowd.add(lock, holder)
    local lease, page = pack_lease_key(holder), page_of(holder.key)
    local due, leases = read_page(lock, page)
    Fields.set('H' .. lease .. lock.field, pack_record(holder))
    write_page(lock, page, min(due, due_of(holder)), leases .. lease)
    lock.due = lock.crowd > 0 and min(lock.due, due_of(holder)) or due_of(holder)
    count_in(lock, holder, 1)
    work = work + 10
  end

  function Crowd.remove(lock, holder)
    local lease, page = pack_lease_key(holder), page_of(holder.key)
    local due, leases = read_page(lock, page)
    local first, last = leases:find(lease, 1, true)
    Fields.set('H' .. lease .. lock.field, false)
    write_page(lock, page, due, leases:sub(1, first - 1) .. leases:sub(last + 1))
    count_in(lock, holder, -1)
    work = work + 10
  end

  -- The holders on a page, or only those whose packed LeaseKey has `part` in it.
  function Crowd.on_page(lock, page, part)
    local _, leases = read_page(lock, page)
    local holders = {}
    if part and not leases:find(part, 1, true) then return holders end
    for at = 1, #leases, LEASE_BYTES do
      local lease = leases:sub(at, at + LEASE_BYTES - 1)
      holders[#holders + 1] = (not part or lease:find(part, 1, true)) and Crowd.get(lock, lease) or nil
    end
    return holders
  end

  function Crowd.with_key(lock, key)
    return Crowd.on_page(lock, page_of(key), key)
  end

  function Crowd.sample(lock)
    local _, leases = read_page(lock, lock.pages:sub(1, 1))
    return Fields.get('H' .. leases:sub(1, LEASE_BYTES) .. lock.field)
  end

  -- Drops the holders that are over, and says whether it looked. `lock.unpruned` is set if some
  -- pages were left for another call.
  function Crowd.prune(lock)
    if lock.due > now or lock.was_pruned then return false end
    local soonest, has_looked = 2 ^ 52, false
    for page in lock.pages:gmatch('.') do
      local due = read_page(lock, page)
      if due <= now and has_looked and work > MAX_WORK then
        lock.unpruned = true
      elseif due <= now then
        due, has_looked = 2 ^ 52, true
        for _, holder in ipairs(Crowd.on_page(lock, page)) do due = min(due, due_of(holder)) end
        write_page(lock, page, due, select(2, read_page(lock, page)))
      end
      soonest, work = min(soonest, due), work + 3
    end
    lock.due, lock.dirty, lock.was_pruned = soonest, true, true
    return true
  end
end
