-- Reads and writes parts of objects that may be incomplete.
local fields = {}

-- The value under these keys, or nil if any of them is missing.
function fields.get(value, key, ...)
  if key == nil then return value end
  if type(value) ~= "table" then return nil end
  return fields.get(value[key], ...)
end

function fields.number(value, ...)
  return tonumber((fields.get(value, ...)))
end

-- The list or map under these keys, or an empty one.
function fields.table(value, ...)
  local found = fields.get(value, ...)
  return type(found) == "table" and found or {}
end

-- The table under these keys, which is created if it is missing.
function fields.ensure(value, key, ...)
  if key == nil then return value end
  if type(value[key]) ~= "table" then value[key] = {} end
  return fields.ensure(value[key], ...)
end

function fields.is_text(value)
  return type(value) == "string" and value ~= ""
end

function fields.sorted_keys(map)
  local keys = {}
  for key in pairs(map) do keys[#keys + 1] = key end
  table.sort(keys)
  return keys
end

-- Maps each entry of a list to its position.
function fields.positions(list)
  local positions = {}
  for position, entry in ipairs(list or {}) do positions[entry] = position end
  return positions
end

function fields.append(list, more)
  for _, entry in ipairs(more or {}) do list[#list + 1] = entry end
  return list
end

function fields.filter(list, test)
  local passed = {}
  for _, entry in ipairs(list) do
    if test(entry) then passed[#passed + 1] = entry end
  end
  return passed
end

return fields
