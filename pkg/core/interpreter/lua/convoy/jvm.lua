-- Memory sizes as Flink and Spark write them, in which "512m" is 512 MiB and not half a byte.
local jvm = {}

local POWERS = { b = 0, k = 1, m = 2, g = 3, t = 4, p = 5 }

-- The size in MiB, or nil if none is given. `bare_unit` applies to a plain number. `field` names the size in an error.
function jvm.mebibytes(size, bare_unit, field)
  if size == nil or size == "" then return nil end
  local text = type(size) == "number" and string.format("%.0f", size) or string.lower(size)
  local amount, unit = string.match(text, "^%s*([%d.]+)%s*(%a?)%a*%s*$")
  local power = amount and tonumber(amount) and POWERS[unit == "" and bare_unit or unit]
  if not power then error(field .. ": " .. text .. " is not a memory size; write one such as 512m or 2g", 0) end
  return tonumber(amount) * 1024 ^ (power - 2)
end

function jvm.quantity(mebibytes)
  return mebibytes and string.format("%.0fMi", math.floor(mebibytes))
end

return jvm
