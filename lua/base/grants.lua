-- The record of a new lease.

local Grants = {}

-- Most of a server's calls have the same Terms.
function Grants.terms(bytes)
  if bytes ~= Sender.terms_bytes then Sender.terms, Sender.terms_bytes = unpack_terms(bytes, 1), bytes end
  return Sender.terms
end

-- The serial is shard time, or the last one plus one. It is also the token, except in a re-entry.
function Grants.record(key, attempt, terms, token)
  local serial = Meta.last_token + 1
  if serial < now then serial = now end
  Meta.last_token = serial
  -- A batch's records on the same terms differ only at the start.
  if terms.granted_at == now then
    terms.rest = terms.rest or terms.record:sub(select(-1,
      unpack_from(format_of('Record', 'mode marks key serial token attempt'), terms.record)))
    return pack(format_of('Record', 'mode marks key serial token attempt ...'),
      terms.mode, 0, key, serial, token or serial, attempt, terms.rest)
  end

  local ttl, details = terms.ttl, terms.details
  local expires, hold_until, undo = now + ttl, 0, UndoState.UNSEEN
  if terms.reserve_for > 0 then
    expires, undo = now + terms.reserve_for, UndoState.RESERVED
  elseif terms.min_hold > 0 then
    hold_until = now + terms.min_hold
  end
  local record = pack(format_of('Record', [[mode marks key serial token attempt expires hold_until confirmer keeper
    second_attempt undo acquired epoch ttl span limit details]]),
    terms.mode, 0, key, serial, token or serial, attempt, expires, hold_until, Sender.server, 0,
    0, undo, now, Meta.epoch, ttl, ttl, terms.limit, #details, details)
  terms.granted_at, terms.record, terms.rest = now, record, false
  return record
end
