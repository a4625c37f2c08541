-- Restoring can put a semaphore above its limit: with a permit that came too late for an earlier
-- pause, or with one that had been released. Only the first kind is still renewed.

Permits = {}
do
  -- A count reads every holder, so only about this many take place while each holder renews once.
  local COUNTS_PER_ROUND = 4

  -- No later than its last grant or renewal. Restoring adds up to a thousandth to a lease, for drift.
  local function last_used(holder, renewing)
    if holder.serial == renewing.serial then return now end
    return holder.expires - holder.span - holder.span / 1000
  end

  -- Those that were granted or renewed after the old primary's last word, newest first.
  local function in_use(lock, renewing)
    local permits = {}
    local function add(holder)
      local is_in_use = Holders.is_active(holder) and last_used(holder, renewing) > Meta.began + Limit.MARGIN
      permits[#permits + 1] = is_in_use and holder.mode == Mode.SEMAPHORE and holder or nil
    end
    if lock.holder then add(lock.holder) end
    for page in lock.pages:gmatch('.') do
      for _, holder in ipairs(Crowd.on_page(lock, page)) do add(holder) end
    end
    table.sort(permits, function(a, b) return a.token > b.token end)
    return permits
  end

  -- Call it when `renewing` is. It may revoke the oldest permits in use, and says whether it looked.
  function Permits.enforce_limit(lock, renewing)
    if renewing.mode ~= Mode.SEMAPHORE or renewing.serial > Meta.last_old_token
      or (now + renewing.serial) % Holders.count(lock) >= COUNTS_PER_ROUND or not Holders.is_over_limit(lock, renewing)
    then
      return false
    end
    local kept, limit = 0, Limit.HOLDERS
    for _, permit in ipairs(in_use(lock, renewing)) do
      if kept < min(limit, permit.limit) then
        kept, limit = kept + 1, min(limit, permit.limit)
      else
        Holders.finish(lock, permit, Mark.REVOKED)
      end
    end
    return true
  end
end
