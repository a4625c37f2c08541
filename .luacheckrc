-- The files in lua/ are joined into one script, so each sees the locals of those before it.
-- src/script/assemble.rs fills in the constants, and defines the functions of each layout.
std = "lua51"
max_line_length = 120

-- Declared in base/batch.lua, or as a local of another file in base/.
globals = {
  "now", "redis_time", "earliest", "vouched_at", "is_full", "is_routine", "longest_ttl", "open_locks", "outboxes", "work", "values",
  "Batch", "Meta", "Me", "Operations", "Crowd", "Holders", "Locks", "Notes", "Permits", "Queue", "Servers",
  "Tombstones", "Undo", "Epoch", "Migration", "RollCall", "Roster",
}
read_globals = {
  "redis", "struct", "bit", "call", "pack", "unpack_from", "byte", "min", "max", "MAX_WORK", "need_locks",
  "need_roll_call", "Clock", "Fields", "Memory", "concat", "read_server", "load", "has_gone_back", "define_roll_call", "SWEEP_INTERVAL", "Gate", "Grants", "Shortcuts", "format_of",
  "Answer", "Blank", "Cause", "Limit", "Mark", "Mode", "NoteKind", "Op", "Reason", "Stage", "State", "Status",
  "UndoState",
}
ignore = { "113/pack_.+", "113/unpack_.+", "113/read_.+" }

-- What these define is used by other files.
files["lua/base/batch.lua"] = { ignore = { "211", "221" } }
files["lua/base/*.lua"] = { ignore = { "211/load", "231", "241" } }
files["lua/main.lua"] = { ignore = { "211/run" } }
