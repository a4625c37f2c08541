-- News for servers. The sender gets its own in the reply; the others get theirs by pub/sub, which
-- may drop them, so no rule depends on a note that is published.

Notes = {}

function Notes.send(server, kind, field, number, delay, record)
  outboxes = outboxes or {}
  local outbox = outboxes[server] or {}
  outboxes[server], record = outbox, record or ''
  outbox[#outbox + 1] = pack(format_of('Note', 'kind epoch number delay field record'),
    kind, Meta.epoch, number or 0, delay or 0, #field, field, #record, record)
end

-- Publishes the others' notes and returns the sender's, behind their length.
function Notes.deliver()
  local own = ''
  for server, outbox in pairs(outboxes) do
    if server == Sender.server then
      own = outbox[2] and concat(outbox) or outbox[1]
    else
      redis.pcall('PUBLISH', Sender.channels .. string.format('%.0f', server), concat(outbox))
    end
  end
  return pack('<I4', #own) .. own
end
