-- Questions about a member's object, from which each kind makes its InterpretHealth.
local fields = require("convoy.fields")

local health = {}

-- A counter of the status. Controllers leave out zeros.
function health.count(observed, key)
  return fields.number(observed, "status", key) or 0
end

-- Whether the controller has seen the latest spec.
function health.is_observed(observed)
  return health.count(observed, "observedGeneration") >= (fields.number(observed, "metadata", "generation") or 0)
end

-- How many of the wanted pods the update strategy leaves at an old revision.
function health.held_back(observed, wanted)
  if fields.get(observed, "spec", "updateStrategy", "type") == "OnDelete" then return wanted end
  return fields.number(observed, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
end

function health.condition(observed, name)
  for _, condition in ipairs(fields.table(observed, "status", "conditions")) do
    if fields.get(condition, "type") == name then return condition end
  end
  return nil
end

function health.is_true(observed, name)
  return fields.get(health.condition(observed, name), "status") == "True"
end

-- Whether the Ready condition is True, and speaks of the latest spec.
function health.is_ready(observed)
  return health.is_observed(observed) and health.is_true(observed, "Ready")
end

return health
