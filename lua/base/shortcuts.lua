-- Most locks are free or have one holder, and nobody waits for them. Such a lock's field is absent
-- or is one record, so taking it is writing the field, and releasing it is deleting the field.
--
-- A shortcut gives its operation's answer and the position of the next, or nothing to leave the
-- call to the operation. None is tried while leases are expected, or on a lock that is open.

local Shortcuts = {}
do
  local get, set, terms_of, new_record = Fields.get, Fields.set, Grants.terms, Grants.record

  Shortcuts[Op.ACQUIRE] = function(field, bytes, at)
    if get(field) or Batch.full then return end
    local key, attempt, _, _, parent, packed_terms, next_at =
      unpack_from(format_of('Ask', 'key attempt waits has_polled parent terms'), bytes, at)
    local terms = terms_of(packed_terms)
    if parent ~= '' or terms.ttl > Batch.longest_ttl then return end
    local record = new_record(key, attempt, terms)
    set(field, record)
    return next_at, Answer.LEASE, record
  end

  Shortcuts[Op.RELEASE] = function(field, bytes, at)
    local stored = get(field)
    if not stored or byte(stored) == 0 then return end
    local _, marks, its_key, its_serial, _, _, expires, hold_until, confirmer, keeper = unpack_from(
      format_of('Record', 'mode marks key serial token attempt expires hold_until confirmer keeper'), stored)
    local key, serial, _, next_at = unpack_from(format_of('Release', 'key serial waives_min_hold'), bytes, at)
    -- This running lease and no other, with no min_hold and no other server to tell.
    if its_serial == serial and its_key == key and marks == 0 and expires > now and hold_until == 0
      and confirmer == Batch.server and keeper == 0
    then
      set(field, false)
      return next_at, Answer.YES
    end
  end
end
