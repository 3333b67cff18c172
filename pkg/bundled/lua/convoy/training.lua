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

-- Returns GetComponents and GetDependencies for the roles in `spec[key]`. `name_of` names a role's component.
function training.roles(key, name_of)
  local function components(object)
    local roles, list = fields.table(object, "spec", key), {}
    for _, role in ipairs(fields.sorted_keys(roles)) do
      pods.add_component(list, name_of(role), fields.number(roles, role, "replicas") or 1, roles[role].template)
    end
    return list
  end
  local function dependencies(object)
    local roles, found = fields.table(object, "spec", key), references.of(object)
    for _, role in ipairs(fields.sorted_keys(roles)) do found.add_pod(roles[role].template) end
    return found.list
  end
  return components, dependencies
end

return training
