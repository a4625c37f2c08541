-- scan: one step through the names of the shard's locks.
--   in:   the epoch that the cursor is from, the cursor, a prefix
--   out:  {NAMES, next cursor, name...} | RECOVERING
Operations[8] = function(_, bytes, at)
  local STEP = 64
  local epoch, cursor, prefix, next_at = unpack_from('<dBc0Hc0', bytes, at)
  if Meta.paused then return Answer.RECOVERING, next_at end
  -- A cursor means nothing to another Redis process.
  if epoch ~= Meta.epoch then cursor = '0' end

  local pattern = 'l' .. prefix:gsub('[%*%?%[%]\\]', '\\%0') .. '*'
  local next_cursor, fields = Fields.scan(cursor, pattern, STEP)
  local answer = { Answer.NAMES, next_cursor }
  for i, field in ipairs(fields) do answer[i + 2] = field:sub(2) end
  Batch.work = Batch.work + STEP
  return answer, next_at
end
