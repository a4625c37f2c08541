-- Most locks are free or have one holder, and nobody waits for them. Such a lock's field is absent
-- or is one record, so taking or renewing it is writing the field, and releasing it is deleting it.
--
-- A shortcut gives its operation's answer and the position of the next, or nothing to leave the
-- call to the operation. None is tried while leases are expected, or on a lock that is open.

local Shortcuts = {}
do
  local set, terms_of, new_record = Fields.set, Grants.terms, Grants.record

  Shortcuts[Op.ACQUIRE] = function(field, stored, bytes, at)
    if stored or is_full then return end
    local key, attempt, _, _, parent, packed_terms, next_at =
      unpack_from(format_of('Ask', 'key attempt waits has_polled parent terms'), bytes, at)
    local terms = terms_of(packed_terms)
    if parent ~= '' or terms.ttl > longest_ttl then return end
    local record = new_record(key, attempt, terms)
    set(field, record)
    return next_at, Answer.LEASE, record
  end

  Shortcuts[Op.RELEASE] = function(field, stored, bytes, at)
    if not stored or byte(stored) == 0 then return end
    local _, marks, its_key, its_serial, _, _, expires, hold_until, confirmer, keeper = unpack_from(
      format_of('Record', 'mode marks key serial token attempt expires hold_until confirmer keeper'), stored)
    local key, serial, _, next_at = unpack_from(format_of('Release', 'key serial waives_min_hold'), bytes, at)
    -- This running lease and no other, with no min_hold and no other server to tell.
    if its_serial == serial and its_key == key and marks == 0 and expires > now and hold_until == 0
      and confirmer == Sender.server and keeper == 0
    then
      set(field, false)
      return next_at, Answer.YES
    end
  end

  Shortcuts[Op.PROBE] = function(_, _, bytes, at)
    local hurries, _, next_at = unpack_from(format_of('Probe', 'hurries skips'), bytes, at)
    if hurries == 0 and not Clock.is_sweep_due() then return next_at, Answer.NO end
  end

  Shortcuts[Op.EXTEND] = function(field, stored, bytes, at)
    if not stored or byte(stored) == 0 then return end
    local mode, marks, its_key, its_serial, token, _, expires, _, confirmer, _, _, undo, _, epoch, its_ttl, span =
      unpack_from(format_of('Record', [[mode marks key serial token attempt expires hold_until confirmer keeper
        second_attempt undo acquired epoch ttl span]]), stored)
    local key, serial, ttl, next_at = unpack_from(format_of('Extend', 'key serial ttl'), bytes, at)
    if ttl == 0 then ttl = its_ttl end
    -- This running lease, which the sender has renewed before: only its expiry changes.
    if its_serial == serial and its_key == key and marks == 0 and expires > now and expires <= now + ttl
      and ttl <= span and undo == UndoState.SEEN and epoch == Meta.epoch
      and (confirmer == Sender.server or confirmer == Limit.EVERYONE)
    then
      local start = pack(format_of('Record', 'mode marks key serial token attempt expires'),
        mode, 0, key, serial, token, 0, now + ttl)
      local record = start .. stored:sub(#start + 1)
      set(field, record)
      return next_at, Answer.LEASE, record
    end
  end
end
