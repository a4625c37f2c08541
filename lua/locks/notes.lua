-- News for servers. The sender gets its own in the reply; the others get theirs by pub/sub, which
-- may drop them, so no rule depends on a note that is published.

Notes = {}

function Notes.send(server, kind, field, number, delay, record)
  local outboxes = Batch.outboxes or {}
  local outbox = outboxes[server] or {}
  Batch.outboxes, outboxes[server], record = outboxes, outbox, record or ''
  outbox[#outbox + 1] = pack(format_of('Note', 'kind epoch number delay field record'),
    kind, Meta.epoch, number or 0, delay or 0, #field, field, #record, record)
end

-- Publishes the others' notes and returns the sender's.
function Notes.deliver()
  local own = ''
  for server, outbox in pairs(Batch.outboxes) do
    if server == Batch.server then
      own = table.concat(outbox)
    else
      redis.pcall('PUBLISH', Batch.channels .. string.format('%.0f', server), table.concat(outbox))
    end
  end
  return own
end
