-- The record of a new lease.

local Grants = {}

-- Unpacks Terms, with the end of the record that all of this batch's grants on them share.
function Grants.terms(bytes)
  if bytes == Batch.last_terms_bytes then return Batch.last_terms end
  local terms = unpack_terms(bytes, 1)
  local expires = now + (terms.reserve_for > 0 and terms.reserve_for or terms.ttl)
  local hold_until = terms.reserve_for == 0 and terms.min_hold > 0 and now + terms.min_hold or 0
  terms.record_end = pack(
    format_of('Record', [[expires hold_until confirmer keeper second_attempt undo acquired epoch ttl span limit
      details]]),
    expires, hold_until, Batch.server, 0, 0, terms.reserve_for > 0 and UndoState.RESERVED or UndoState.UNSEEN,
    now, Meta.epoch, terms.ttl, terms.ttl, terms.limit, #terms.details, terms.details)
  Batch.last_terms_bytes, Batch.last_terms = bytes, terms
  return terms
end

-- The serial is shard time, or the last one plus one. It is also the token, except in a re-entry.
function Grants.record(key, attempt, terms, token)
  local serial = Meta.last_token + 1
  if serial < now then serial = now end
  Meta.last_token = serial
  return pack(format_of('Record', 'mode marks key serial token attempt ...'),
    terms.mode, 0, key, serial, token or serial, attempt, terms.record_end)
end
