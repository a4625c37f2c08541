-- An epoch begins whenever the shard may have lost data, and it begins with a pause.

Epoch = {}
do
  local RESTORE_MARGIN = 1000000

  -- Makes the full pause long enough for a server with this grace.
  function Epoch.cover(grace)
    local more = Meta.began + grace + Limit.MARGIN - Meta.full_pause_end
    if more > 0 and Meta.stage ~= Stage.OPEN then
      Meta.full_pause_end, Meta.opens_at = Meta.full_pause_end + more, Meta.opens_at + more
    end
  end

  -- A server with very many leases keeps the shard paused until it has written them all back.
  function Epoch.prolong_pause()
    Meta.opens_at = max(Meta.opens_at, Meta.contact + RESTORE_MARGIN)
  end

  function Epoch.open()
    if not Migration.finish() then return end
    Meta.stage, Meta.is_complete, Meta.last_old_token = Stage.OPEN, true, Meta.last_token
    Roster.hurry()
  end

  function Epoch.begin(history, cause)
    -- A silence loses no data here, so it makes nobody missing.
    Meta.has_lost_data = cause ~= Cause.SILENCE or (Meta.has_lost_data and Meta.stage ~= Stage.OPEN)
    if cause ~= Cause.SILENCE then
      -- This may be another machine's clock. Shard time goes on from the latest that anyone knows.
      now = max(redis_time, Meta.last_call, earliest)
      Meta.offset = now - redis_time
    end
    -- Epochs rise, so a server can tell when a shard has gone back to an earlier one. The last term
    -- keeps two primaries whose clocks are behind from choosing the same number.
    Meta.epoch = max(now, Meta.epoch, Sender.epoch) + 1 + Sender.server % 1000
    if Meta.stage ~= Stage.UNFENCED then Meta.stage = Stage.PAUSED end
    Meta.history, Meta.cause, Meta.is_complete, Meta.awaited, Meta.pruned_at = history, cause, false, 0, 0
    Meta.began, Meta.full_pause_end, Meta.opens_at = now, now, Meta.contact
    Meta.sweep_cursor, Meta.next_sweep = '0', now
    Epoch.cover(Sender.grace)

    local survivors = Roster.all()
    for _, server in ipairs(survivors) do
      server.awaited = false
      RollCall.expect(server, now - Meta.last_call)
    end
    Meta.last_call, Meta.contact_at = now, now
    Roster.replace(survivors)
    Roster.hurry()
    if cause == Cause.EMPTY and Sender.is_new_redis then
      Meta.full_pause_end, Meta.opens_at = 0, Meta.contact
      Epoch.open()
    end
  end

  -- A step forward shows only on a server's own clock. Going back by it is safe, as leases then last
  -- longer. The count keeps it from happening twice. A server that was counted gone may have been
  -- suspended, so its word is not taken.
  function Epoch.correct_clock(answered)
    local is_witness = answered == 0 or Me.state == State.LIVE
    if is_witness and Sender.corrections == Meta.corrections and earliest < now then
      Meta.offset, now = Meta.offset + earliest - now, earliest
      Meta.corrections, Meta.contact_at = Meta.corrections + 1, min(Meta.contact_at, now)
    end
  end

  -- Ends a call that was not routine.
  function Epoch.save(is_done, pulse)
    if Meta.roster_changed then Roster.save() elseif not is_done then return end
    Fields.set(Sender.own_field, Me.state ~= State.ABSENT and pack_member(Me) .. pack_contact(Me))
    Fields.set(Meta.stage == Stage.UNFENCED and 'next' or 'epoch', pack_meta(Meta))
    if Meta.stage ~= Stage.UNFENCED then Fields.set('meta', pulse) end
    Fields.flush()
  end
end
