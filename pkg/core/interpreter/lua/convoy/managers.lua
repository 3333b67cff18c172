-- Tells from an object's managed fields who wrote a field in the member.
local fields = require("convoy.fields")

local managers = {}

-- With no record of managers, the value is presumed to be the member's.
local function is_from_member(observed, key)
  local entries = fields.get(observed, "metadata", "managedFields")
  for _, entry in ipairs(entries or {}) do
    local name = entry.manager or ""
    local is_hub = string.find(name, "^convoy") or string.find(name, "^karmada")
    if not is_hub and fields.get(entry, "fieldsV1", "f:spec", "f:" .. key) then return true end
  end
  return entries == nil
end

-- A suspension that was made in the member outlasts an update. One that came from the hub is the hub's to lift.
function managers.keep_suspension(desired, observed)
  local suspend = fields.get(observed, "spec", "suspend")
  if suspend ~= nil and is_from_member(observed, "suspend") then fields.ensure(desired, "spec").suspend = suspend end
  return desired
end

return managers
