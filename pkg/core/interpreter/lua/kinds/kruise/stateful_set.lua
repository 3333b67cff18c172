-- OpenKruise Advanced StatefulSet.
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetReplicas, ReviseReplica = pods.scaled_by("replicas", pods.spec_template)

function GetDependencies(object)
  return references.without_claim_templates(references.of_pods(pods.spec_template)(object), object.spec)
end

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    replicas = merge.sum,
    currentReplicas = merge.sum,
    updatedReplicas = merge.sum,
    readyReplicas = merge.live_sum,
    availableReplicas = merge.live_sum,
    updatedReadyReplicas = merge.live_sum,
    updatedAvailableReplicas = merge.live_sum,
    currentRevision = merge.sample,
    updateRevision = merge.sample,
    labelSelector = merge.sample,
  },
  required = { replicas = 0, currentReplicas = 0, updatedReplicas = 0, readyReplicas = 0, availableReplicas = 0 },
})

function InterpretHealth(observed)
  local wanted = pods.wanted(observed, "replicas")
  local held_back = health.held_back(observed, wanted)
  return health.is_observed(observed)
    and health.count(observed, "updatedReplicas") >= wanted - held_back
    and health.count(observed, "availableReplicas") >= wanted
end
