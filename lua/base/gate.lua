-- The one gate that every grant passes, by its full ttl: a shortcut, a hand-off, a re-entry, a
-- repeat and a reservation alike.

local Gate = {}

-- Sets the longest ttl that this batch may grant, and the expiries that it may believe.
function Gate.set()
  local longest = Me.announced
  if Meta.stage ~= Stage.OPEN or Me.awaited then
    longest = 0
  elseif Batch.earliest < Meta.missing_until then
    -- A missing server's lease of the caller's own ttl must have ended.
    longest = min(longest, Batch.earliest - Meta.missing_since - Limit.MARGIN)
  end
  Batch.longest_ttl = longest
  -- A newcomer may have met a clock that had stepped. The others correct it before they answer.
  if Me.announced == 0 then Batch.vouched_at = 0 end
end

-- Whether a lease that is not here may yet be written back.
function Gate.expects_leases()
  return Meta.stage ~= Stage.OPEN or Batch.earliest < Meta.missing_until
end
