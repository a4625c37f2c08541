-- News for servers. The sender gets its own in the reply; the others get theirs by pub/sub,
-- which may drop them, so no rule depends on a note that is published.

local Notes = { EVERYONE = 0, GRANTED = 1, WAKE = 2, ENDED = 3, CHANGED = 4 }
do
  local outboxes = {}

  function Notes.send(server, kind, field, attempt, delay_us, record)
    local outbox = outboxes[server] or {}
    outboxes[server] = outbox
    outbox[#outbox + 1] =
      pack('<BddHc0Hc0', kind, attempt, delay_us, #field - 1, field:sub(2), #record, record)
  end

  -- Publishes the others' notes and returns the sender's.
  function Notes.deliver()
    local own = ''
    for server, outbox in pairs(outboxes) do
      if server == Batch.server then
        own = table.concat(outbox)
      else
        redis.pcall('PUBLISH', Batch.channels .. string.format('%.0f', server), table.concat(outbox))
      end
    end
    return own
  end
end
