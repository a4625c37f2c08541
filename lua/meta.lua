-- The shard's own record: whose history it belongs to, its epoch, its pause and its last token.

local Meta = {}
do
  local FORMAT_VERSION = 1
  local FORMAT = '<BddddddBBc0Bc0'
  local EMPTY, OTHER_HISTORY, ROLLED_BACK, SILENCE = 1, 2, 3, 4
  -- The queue's clock moves by at most this between two calls, so that a stall of Redis does
  -- not make every server look dead. Idle servers call once a second.
  local MAX_QUEUE_CLOCK_STEP_US = 1100000
  local RESTORE_MARGIN_US = 1000000

  local function encode()
    return pack(FORMAT, FORMAT_VERSION, Meta.epoch, Meta.last_token, Meta.pause_until,
      Meta.queue_clock, Meta.last_call, Meta.next_sweep, Meta.cause,
      #Meta.sweep_cursor, Meta.sweep_cursor, #Meta.history, Meta.history)
  end

  -- Epochs rise, so a server can tell when a shard has gone back to an earlier one.
  -- The offset keeps two primaries whose clocks are behind from choosing the same number.
  local function start_epoch(history, cause)
    Meta.epoch = math.max(now, Meta.epoch, Batch.epoch) + 1 + Batch.server % 1000
    Meta.history, Meta.cause = history, cause
    Meta.sweep_cursor, Meta.next_sweep = '0', now
    local nothing_to_lose = cause == EMPTY and Batch.new_redis == 1
    Meta.pause_until = nothing_to_lose and 0 or now + Batch.pause_ms * 1000
  end

  -- False if the shard is in a format that this release does not know.
  function Meta.load(history)
    local stored = Fields.get('meta')
    if stored then
      if stored:byte() ~= FORMAT_VERSION then return false end
      local _
      _, Meta.epoch, Meta.last_token, Meta.pause_until, Meta.queue_clock, Meta.last_call,
        Meta.next_sweep, Meta.cause, Meta.sweep_cursor, Meta.history = unpack_from(FORMAT, stored)
      if Meta.history ~= history then
        start_epoch(history, OTHER_HISTORY)
      elseif Meta.epoch < Batch.epoch then
        start_epoch(history, ROLLED_BACK)
      elseif Batch.silence_ms > 0 and now - Meta.last_call > Batch.silence_ms * 1000 then
        start_epoch(history, SILENCE)
      end
    else
      Meta.epoch, Meta.last_token, Meta.queue_clock, Meta.last_call = 0, 0, 0, now
      start_epoch(history, EMPTY)
    end
    local step = math.max(0, math.min(now - Meta.last_call, MAX_QUEUE_CLOCK_STEP_US))
    Meta.queue_clock, Meta.last_call = Meta.queue_clock + step, now
    Meta.last_token = math.max(Meta.last_token, Batch.token_floor)
    Meta.paused = now < Meta.pause_until
    return true
  end

  function Meta.save()
    Fields.set('meta', encode())
  end

  function Meta.next_token()
    local token = Meta.last_token + 1
    if token < now then token = now end
    Meta.last_token = token
    return token
  end

  -- A server with very many leases keeps the shard paused until it has written them all back.
  function Meta.prolong_pause()
    Meta.pause_until = math.max(Meta.pause_until, now + RESTORE_MARGIN_US)
  end

  local room
  function Meta.has_room()
    if room == nil then room = Fields.try_write('meta', Fields.get('meta')) end
    return room
  end
end
