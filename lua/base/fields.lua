-- The shard's hash, read through a cache and written once at the end. Redis does not undo a
-- script that fails halfway; this way such a script has changed nothing.

local Fields = {}
local values -- the cache. It has the field of every operation from the start
do
  local CHUNK = 4000 -- unpack fails near 8,000 values
  local key, changes
  local changed, writes, deletes = {}, {}, {} -- lists that each call fills anew

  -- Reads the batch's locks, and returns the field `meta`.
  function Fields.begin(shard_key, arguments)
    local found = call('HMGET', shard_key, 'meta', unpack(arguments, 3))
    key, values, changes = shard_key, { [arguments[3]] = found[2] }, 0
    for i = 4, #arguments do values[arguments[i]] = found[i - 1] end
    return found[1]
  end

  -- False if the field is absent.
  function Fields.get(field)
    local value = values[field]
    if value == nil then
      value = call('HGET', key, field)
      values[field] = value
    end
    return value
  end

  function Fields.prefetch(fields)
    if #fields == 0 then return end
    local found = call('HMGET', key, unpack(fields, 1, min(#fields, CHUNK)))
    for i = 1, #found do
      if values[fields[i]] == nil then values[fields[i]] = found[i] end
    end
  end

  -- A value of false deletes the field.
  function Fields.set(field, value)
    changes = changes + 1
    values[field], changed[changes] = value, field
  end

  -- One step through the hash: the next cursor and some fields' names.
  function Fields.scan(cursor, pattern, count)
    local step = call('HSCAN', key, cursor, 'MATCH', pattern, 'COUNT', count)
    local found, fields = step[2], {}
    for i = 1, #found, 2 do
      if values[found[i]] == nil then values[found[i]] = found[i + 1] end
      fields[#fields + 1] = found[i]
    end
    return step[1], fields
  end

  -- `begin` has tried HMGET.
  function Fields.raise_if_unreadable()
    call('HGET', key, '')
    Fields.scan('0', '', '1')
  end

  local function send(command, words, count)
    for from = 1, count, CHUNK do
      call(command, key, unpack(words, from, from + CHUNK > count and count or from + CHUNK - 1))
    end
  end

  -- HSET goes first, so that a full Redis fails the call before it has changed anything. The
  -- server then sends it again as `full`, where an HDEL of nothing lets all later writes through.
  -- A routine call gives the Pulse and the sender's field here.
  function Fields.flush(meta, me)
    local written, deleted = 0, 0
    for i = 1, changes do
      local name = changed[i]
      local bytes = values[name]
      if bytes then
        writes[written + 1], writes[written + 2], written = name, bytes, written + 2
      else
        deletes[deleted + 1], deleted = name, deleted + 1
      end
    end
    if is_full then call('HDEL', key, '') end
    local sent = 0
    if meta then
      sent = written <= CHUNK and written or 0
      call('HSET', key, 'meta', meta, Sender.own_field, me, unpack(writes, 1, sent))
    end
    if sent < written then send('HSET', writes, written) end
    if deleted > 0 then send('HDEL', deletes, deleted) end
  end
end
