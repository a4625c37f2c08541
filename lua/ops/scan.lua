-- scan: one step through the names of the shard's locks.
--   in:   Scan
--   out:  NAMES | RECOVERING
Operations[Op.SCAN] = { unpack = unpack_scan, run = function(_, scan)
  local STEP = 128
  if Meta.stage ~= Stage.OPEN and not scan.allow_incomplete then return RollCall.refuse(0) end
  -- A cursor means nothing to another Redis process.
  local pattern = 'L' .. scan.prefix:gsub('[%*%?%[%]\\]', '\\%0') .. '*'
  local cursor, fields = Fields.scan(scan.epoch == Meta.epoch and scan.cursor or '0', pattern, STEP)
  local names = {}
  for _, field in ipairs(fields) do
    local bytes = Fields.get(field)
    if bytes and (not scan.contended_only or byte(bytes) == 0 and unpack_head(bytes, 1).waiting > 0) then
      names[#names + 1] = field:sub(2)
    end
  end
  work = work + 2 * STEP
  return Answer.NAMES, pack_names({ cursor = cursor, lines = concat(names, '\n') })
end }
