-- The files in lua/ are joined into one script, so each sees the locals of those before it.
-- src/script/assemble.rs fills in the constants, and defines the functions of each layout.
std = "lua51"
max_line_length = 120

-- Declared in base/call.lua, or as a local of another file in base/.
globals = {
  "Sender", "Meta", "Me", "now", "redis_time", "earliest", "vouched_at", "is_full", "is_routine", "longest_ttl",
  "open_locks", "outboxes", "work", "values", "answers", "Operations", "Crowd", "Holders", "Locks", "Notes",
  "Permits", "Queue", "Servers", "Tombstones", "Undo", "Epoch", "Migration", "RollCall", "Roster",
}
read_globals = {
  "redis", "struct", "bit", "call", "pack", "unpack_from", "byte", "min", "max", "concat", "MAX_WORK",
  "SWEEP_INTERVAL", "need_locks", "need_roll_call", "define_roll_call", "load", "read_server", "has_gone_back",
  "run_operations", "failure", "finish", "Clock", "Fields", "Gate", "Grants", "Memory", "Shortcuts", "format_of",
  "Answer", "Blank", "Cause", "Limit", "Mark", "Mode", "NoteKind", "Op", "Reason", "Stage", "State", "Status",
  "UndoState",
}
ignore = { "113/pack_.+", "113/unpack_.+", "113/read_.+" }

-- What these define is used by other files.
files["lua/base/call.lua"] = { ignore = { "211", "221" } }
files["lua/base/*.lua"] = { ignore = { "211/load", "211/run_operations", "211/failure", "211/finish", "231", "241" } }
files["lua/main.lua"] = { ignore = { "211/run" } }
