-- What Kubeflow's training jobs have in common: a map from role to pods, and one status type.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

local training = {}

training.reflect, training.aggregate = status.rules({
  fields = {
    conditions = conditions.job_rule({
      stages = { "Created", "Suspended", "Running", "Restarting", "Succeeded", "Failed" },
      anywhere = { "Running", "Restarting", "Failed" },
      final = { "Created", "Succeeded", "Failed" },
    }),
    replicaStatuses = merge.map(
      merge.object({ active = merge.live_sum, succeeded = merge.sum, failed = merge.sum }, merge.sample)
    ),
    startTime = merge.earliest,
    completionTime = merge.finish_time,
    lastReconcileTime = merge.latest,
  },
})

function training.is_healthy(observed)
  return fields.table(observed, "status", "conditions")[1] ~= nil and not health.is_true(observed, "Failed")
end

-- Returns GetComponents and GetDependencies for the pods in `spec[key]`. Each of `roles` has the `name` of its
-- component, and a `default` count if that is not 1.
function training.roles(key, roles)
  -- The operators take a role's name in any case.
  local function spec_of(object, role)
    local specs = fields.table(object, "spec", key)
    for _, name in ipairs(fields.sorted_keys(specs)) do
      if string.lower(name) == string.lower(role.name) then return specs[name] end
    end
    return nil
  end
  local function components(object)
    local list = {}
    for _, role in ipairs(roles) do
      local spec = spec_of(object, role)
      local replicas = fields.number(spec, "replicas") or role.default or 1
      if spec then pods.add_component(list, role.name, replicas, spec.template) end
    end
    return list
  end
  local function dependencies(object)
    local found = references.of(object)
    for _, role in ipairs(roles) do found.add_pod(fields.get(spec_of(object, role), "template")) end
    return found.list
  end
  return components, dependencies
end

return training
