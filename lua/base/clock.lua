-- Shard time is Redis's clock plus an offset that takes its steps out. The contact clock runs only
-- while servers call, and measures silences and pauses.

local Clock = {}

function Clock.read()
  now = Batch.raw + Meta.offset
  -- A step back: time stands still instead, so that whatever was promised lasts.
  if now < Meta.last_call then
    Meta.offset, now = Meta.offset + Meta.last_call - now, Meta.last_call
  end
end

-- A step forward shows only on a server's own clock. Going back by it is safe, as leases then last
-- longer. The count keeps it from happening twice. A server that was counted gone may have been
-- suspended, so its word is not taken.
function Clock.correct()
  local is_witness = Batch.answered == 0 or Me.state == State.LIVE
  if is_witness and Batch.corrections == Meta.corrections and Batch.earliest < now then
    Meta.offset, now = Meta.offset + Batch.earliest - now, Batch.earliest
    Meta.corrections, Meta.contact_at = Meta.corrections + 1, min(Meta.contact_at, now)
  end
end

-- The contact clock follows the servers' estimates, which a step that is yet unknown cannot move.
function Clock.advance()
  if Batch.earliest > now then
    Batch.vouched_at, Batch.earliest = max(0, Batch.vouched_at + now - Batch.earliest), now
  end
  local passed = Batch.earliest - Meta.contact_at
  if passed > 0 then
    if passed > Batch.longest_gap then passed = Batch.longest_gap end
    Meta.contact, Meta.contact_at = Meta.contact + passed, Batch.earliest
  end
  if Meta.contact < Meta.opens_at then
    -- A server that has just met the epoch may have met a clock that had stepped. Until the others
    -- have had a full pause to correct it, no more time is believed to have passed than was measured.
    local measured = Meta.full_pause_end - (Meta.opens_at - Meta.contact)
    Batch.earliest, Batch.vouched_at = min(Batch.earliest, measured), min(Batch.vouched_at, measured)
  end
  Meta.last_call = now
  if Meta.last_token < Batch.token_floor then Meta.last_token = Batch.token_floor end
end
