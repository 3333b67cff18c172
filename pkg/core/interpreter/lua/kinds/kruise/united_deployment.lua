-- OpenKruise UnitedDeployment.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

-- The spec of the workload that is made for each subset.
local function subset_spec(object)
  local choice = fields.table(object, "spec", "template")
  local chosen = choice.deploymentTemplate
    or choice.cloneSetTemplate
    or choice.statefulSetTemplate
    or choice.advancedStatefulSetTemplate
  return fields.table(chosen, "spec")
end

local function pod_template(object)
  return subset_spec(object).template
end

GetReplicas, ReviseReplica = pods.scaled_by("replicas", pod_template)

function GetDependencies(object)
  return references.without_claim_templates(references.of_pods(pod_template)(object), subset_spec(object))
end

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    replicas = merge.sum,
    updatedReplicas = merge.sum,
    readyReplicas = merge.live_sum,
    updatedReadyReplicas = merge.live_sum,
    subsetReplicas = merge.map(merge.sum),
    currentRevision = merge.sample,
    labelSelector = merge.sample,
    conditions = conditions.rule({ anywhere = { "SubsetFailure" } }),
  },
  required = { replicas = 0, updatedReplicas = 0, currentRevision = "" },
})

function InterpretHealth(observed)
  -- Without `spec.replicas`, each subset gives its own count.
  local wanted = fields.number(observed, "spec", "replicas") or health.count(observed, "replicas")
  return health.is_observed(observed)
    and health.count(observed, "updatedReplicas") >= wanted
    and health.count(observed, "readyReplicas") >= wanted
end
