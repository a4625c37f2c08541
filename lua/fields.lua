-- The shard's hash, read through a cache and written once at the end. Redis does not undo a
-- script that fails halfway; this way such a script has changed nothing.

local Fields = {}
do
  local key = KEYS[1]
  local values = {}  -- false: known to be absent
  local changed, changes = {}, 0
  local CHUNK = 4000 -- unpack fails near 8,000 values

  local unknown = {}

  -- Reads each field once: a crowded lock is large, and may be named by every operation.
  function Fields.prefetch(names, from, to)
    local count = 0
    for i = from, to do
      local field = names[i]
      if values[field] == nil then
        count = count + 1
        unknown[count], values[field] = field, false
      end
    end
    if count == 0 then return end
    local found = redis.call('HMGET', key, unpack(unknown, 1, count))
    for i = 1, count do values[unknown[i]] = found[i] end
  end

  function Fields.get(field)
    local value = values[field]
    if value == nil then
      value = redis.call('HGET', key, field)
      values[field] = value
    end
    return value
  end

  -- A value of false deletes the field.
  function Fields.set(field, value)
    changes = changes + 1
    values[field], changed[changes] = value, field
  end

  -- One step through the hash: the next cursor and some fields' names.
  function Fields.scan(cursor, pattern, count)
    local step = redis.call('HSCAN', key, cursor, 'MATCH', pattern, 'COUNT', count)
    local found, names = step[2], {}
    for i = 1, #found, 2 do
      if values[found[i]] == nil then values[found[i]] = found[i + 1] end
      names[#names + 1] = found[i]
    end
    return step[1], names
  end

  function Fields.count()
    return redis.call('HLEN', key)
  end

  -- Writes at once, unless Redis is out of memory. It checks only a script's first write.
  function Fields.try_write(field, value)
    local reply = redis.pcall('HSET', key, field, value)
    if type(reply) ~= 'table' then return true end
    if reply.err:find('OOM', 1, true) then return false end
    error(reply)
  end

  local function call_in_chunks(command, arguments)
    for from = 1, #arguments, CHUNK do
      redis.call(command, key, unpack(arguments, from, math.min(from + CHUNK - 1, #arguments)))
    end
  end

  function Fields.flush()
    -- Some HDEL always goes first: a full Redis lets it pass, and after it every other write.
    -- It never empties the hash, because meta stays.
    local deletes, writes, deleted, written = { '' }, {}, 1, 0
    for i = 1, changes do
      local field = changed[i]
      local value = values[field]
      if value then
        writes[written + 1], writes[written + 2] = field, value
        written = written + 2
      else
        deleted = deleted + 1
        deletes[deleted] = field
      end
    end
    call_in_chunks('HDEL', deletes)
    call_in_chunks('HSET', writes)
  end
end
