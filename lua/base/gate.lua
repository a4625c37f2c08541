-- The one gate that every grant passes, by its full ttl: a shortcut, a hand-off, a re-entry, a
-- repeat and a reservation alike.

local Gate = {}

-- Whether a lease that is not here may yet be written back.
function Gate.expects_leases()
  return Meta.stage ~= Stage.OPEN or earliest < Meta.missing_until
end

-- Sets the longest ttl that this batch may grant, and the expiries that it may believe. Returns true
-- if the gate is wide open, and so no lease is expected.
function Gate.set()
  longest_ttl = Me.announced
  -- A newcomer may have met a clock that had stepped. The others correct it before they answer.
  if longest_ttl == 0 then vouched_at = 0 end
  if Meta.stage ~= Stage.OPEN or Me.awaited then
    longest_ttl = 0
  elseif earliest < Meta.missing_until then
    -- A missing server's lease of the caller's own ttl must have ended.
    longest_ttl = min(longest_ttl, earliest - Meta.missing_since - Limit.MARGIN)
  else
    return true
  end
end
