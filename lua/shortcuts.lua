-- Most locks are free or have one holder, and nobody waits for them. Such a lock's field is absent
-- or is one record, so taking it is writing the field, and releasing it is deleting the field.
--
-- Each shortcut takes and returns what its operation in ops/ does, or returns nothing to leave the
-- call to that operation. None is tried during a pause, or on a lock that an operation has opened.

local Shortcuts
do
  local get, set, terms_of, new_record = Fields.get, Fields.set, Records.terms, Records.new

  local function acquire(field, bytes, at)
    if get(field) then return end
    local key, attempt, _, parent, terms, next_at = unpack_from('<c16dBBc0Hc0', bytes, at)
    if parent ~= '' or not Meta.has_room() then return end
    local record = new_record(key, attempt, terms_of(terms))
    set(field, record)
    return record, next_at
  end

  local function release(field, bytes, at)
    local stored = get(field)
    if not stored or byte(stored) == 0 then return end
    local _, marks, its_key, its_serial, _, _, _, expires, hold_until, _, audience, _, _, length, details_at =
      unpack_from('<BBc16ddddddddI4I4H', stored)
    local key, serial, next_at = unpack_from('<c16d', bytes, at)
    -- This running lease and no other, with no min_hold and no other server to tell.
    if its_serial == serial and its_key == key and details_at + length > #stored
      and marks == 0 and expires > now and hold_until == 0 and audience == Batch.server
    then
      set(field, false)
      return Answer.YES, next_at
    end
  end

  Shortcuts = { acquire, release }
end
