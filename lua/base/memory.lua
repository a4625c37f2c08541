-- What a Function keeps between calls. Under EVAL this memory is always empty.
--
-- A call is *routine* while it needs nothing from roll_call/. Of the shard's record it then changes
-- only the Pulse. Every call that writes to an open shard writes a new Pulse. So while Redis has the
-- one that the last routine call here wrote, nothing else has happened to the shard, and that call's
-- tables are still true. A call is *familiar* if its sender has also made one of those, under the
-- same poll. It need not read those tables, nor check again what only roll_call/ can change.

local Memory, is_routine, need_roll_call = {}, true, nil
do
  local MOST_SENDERS = 512
  local senders, shards, count = {}, {}, 0

  function need_roll_call()
    senders[Sender.bytes], is_routine = nil, false
    define_roll_call()
  end

  function Memory.recall_sender(bytes)
    Sender, is_routine = senders[bytes], true
    if Sender then return end
    if count == MOST_SENDERS then senders, shards, count = {}, {}, 0 end
    Sender = unpack_sender(bytes, 1)
    senders[bytes], Sender.bytes, count = Sender, bytes, count + 1
  end

  -- The shard's Meta, if it is still true. Its `pulse` is set only from the end of a routine call to
  -- the start of the next, so one that fails or is not routine leaves nothing to recall.
  function Memory.recall_meta(key, pulse)
    local meta = shards[key]
    if meta and meta.pulse == pulse then
      meta.pulse = nil
      return meta
    elseif meta then
      -- It is emptied because senders that are never seen again still point to it. Its Pulse may come
      -- back, as a key of this name in another database shares this memory.
      shards[key], meta.servers, meta.kept_locks = nil, nil, nil
    end
  end

  -- At the end of a routine call that was not familiar.
  function Memory.keep(key, poll)
    shards[key], Sender.meta, Sender.poll = Meta, Meta, poll
  end
end
