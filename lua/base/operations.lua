-- Runs a batch's operations in order.

local answers = {} -- a list that each call fills anew, from the second place on
local running      -- the number of the operation, for a Failure

-- Returns the last place that it has filled.
local function run_operations(arguments, at, shortcuts)
  local bytes, count = arguments[2], 1
  for i = 3, #arguments do
    local field, code = arguments[i], byte(bytes, at)
    local shortcut, next_at, answer, payload = shortcuts and shortcuts[code], nil, nil, nil
    running = i - 3
    if shortcut and not (open_locks and open_locks[field]) then
      next_at, answer, payload = shortcut(field, values[field], bytes, at + 1)
    end
    if not next_at then
      if code <= Op.CHECK then need_locks() else need_roll_call() end
      local operation = Operations[code]
      local given
      given, next_at = operation.unpack(bytes, at + 1)
      answer, payload = operation.run(field, given)
    end
    at, count = next_at, count + 1
    answers[count] = answer
    if payload then
      count = count + 1
      answers[count] = payload
    end
    if work > MAX_WORK then break end
  end
  if open_locks then Locks.save() end
  return count
end

local function failure(message)
  -- A failure of Redis itself looks the same, and is nothing that one operation did.
  Fields.raise_if_unreadable()
  return Status.FAILED .. pack(format_of('Failure', 'operation message'), running, #message, message)
end
