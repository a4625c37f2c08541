-- The files in lua/ are joined into one script, so each sees the locals of those before it.
std = "lua51"
max_line_length = 110

local shared = {
  "now", "pack", "unpack_from", "byte", "define_rules", "MAX_HOLDERS", "MAX_WAITERS", "NOBODY",
  "EXCLUSIVE", "SEMAPHORE", "REVOKED", "RELEASED", "RECORD",
  "Answer", "Fields", "Holders", "Locks", "Notes", "Presence", "Queue", "Records", "Shortcuts",
  "Tombstones",
}
read_globals = { "redis", "struct", "bit", "KEYS", "ARGV" }
globals = { "Batch", "Meta", "Operations" }

ignore = {}
for _, name in ipairs(shared) do table.insert(read_globals, name) end
for _, names in ipairs({ shared, globals }) do
  for _, name in ipairs(names) do table.insert(ignore, "2[134]1/" .. name) end
end
