-- What a Function keeps between calls to save work: tables that were unpacked from some bytes, for when the
-- same bytes come again. It changes no outcome, and under EVAL it is always empty.

local Cache = {}

local MOST_ENTRIES = 4096
local shelves, entries = {}, 0

local function shelf_for(name)
  local shelf = shelves[name]
  if not shelf then
    shelf = {}
    shelves[name] = shelf
  end
  return shelf
end

local function store(shelf_name, label, entry)
  if entries == MOST_ENTRIES then
    shelves = {}
    entries = 0
  end
  entries = entries + 1
  shelf_for(shelf_name)[label] = entry
end

-- For a table that nobody changes.
function Cache.read(layout, bytes)
  local shelf = shelves[layout]
  local value = shelf and shelf[bytes]
  if not value then
    value = layout.unpack(bytes, 1)
    store(layout, bytes, value)
  end
  return value
end

-- For a field's table, which the caller may change. A call that fails never gives it back.
function Cache.borrow(key, field, layout, bytes)
  local shelf = shelves[key]
  local entry = shelf and shelf[field]
  if entry and entry.bytes == bytes then
    entry.bytes = false
    return entry.value
  end
  return (layout.unpack(bytes, 1))
end

-- `bytes` must be `value`, packed.
function Cache.give_back(key, field, bytes, value)
  local shelf = shelves[key]
  local entry = shelf and shelf[field]
  if entry then
    entry.bytes = bytes
    entry.value = value
  else
    store(key, field, { bytes = bytes, value = value })
  end
end

return Cache
