-- Writes what a call has changed, and makes its reply.

-- What lies between the Pulse and the notes. Routine calls do not change it.
local function pack_report(roster)
  return pack(format_of('Report', [[offset corrections epoch cause stage opens_at is_complete roster_version
    session announced missing_until roster]]),
    Meta.offset, Meta.corrections, Meta.epoch, Meta.cause, Meta.stage, Meta.opens_at, Meta.is_complete and 1 or 0,
    Meta.roster_version, Me.session, Me.announced, Meta.missing_until, #roster, roster)
end

-- `count` is the last place of `answers` that is filled.
local function finish(status, count, is_familiar, key, poll)
  local meta, me, is_done = Meta, Me, status == Status.DONE
  local writes = meta.writes + 1
  local pulse = pack(format_of('Pulse', 'version writes last_call contact contact_at last_token'),
    Limit.FORMAT_VERSION, writes, now, meta.contact, meta.contact_at, meta.last_token)
  if is_done and is_routine then
    local trace = pack(format_of('Contact', 'seen sequence heard session leases'),
      me.seen, me.sequence, me.heard, me.session, me.leases)
    if not is_familiar then
      me.front, me.report = me.bytes:sub(1, -#trace - 1), pack_report('')
      Memory.keep(key, poll)
    end
    Fields.flush(pulse, me.front .. trace)
    meta.writes, meta.pulse = writes, pulse
  else
    if not is_routine then Epoch.save(is_done, pulse) end
    me.report = pack_report(is_done and Sender.seen ~= meta.roster_version and Fields.get('roster') or '')
  end

  local notes = outboxes and Notes.deliver() or Blank.TEXT
  -- Lua hashes each string that it makes, so a lone call's reply is made in one step.
  if count == 2 then return status .. pulse .. me.report .. notes .. answers[2] end
  if count == 3 then return status .. pulse .. me.report .. notes .. answers[2] .. answers[3] end
  answers[1] = status .. pulse .. me.report .. notes
  return concat(answers, '', 1, count)
end
