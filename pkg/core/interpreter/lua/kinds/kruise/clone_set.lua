-- OpenKruise CloneSet.
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetReplicas, ReviseReplica = pods.scaled_by("replicas", pods.spec_template)
GetDependencies = references.of_pods(pods.spec_template)

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    replicas = merge.sum,
    updatedReplicas = merge.sum,
    expectedUpdatedReplicas = merge.sum,
    readyReplicas = merge.live_sum,
    availableReplicas = merge.live_sum,
    updatedReadyReplicas = merge.live_sum,
    updatedAvailableReplicas = merge.live_sum,
    currentRevision = merge.sample,
    updateRevision = merge.sample,
    labelSelector = merge.sample,
  },
  required = { replicas = 0, updatedReplicas = 0, readyReplicas = 0, availableReplicas = 0, updatedReadyReplicas = 0 },
})

function InterpretHealth(observed)
  local wanted = pods.wanted(observed, "replicas")
  -- A partition keeps some pods at the old revision on purpose.
  local partitioned = fields.get(observed, "spec", "updateStrategy", "partition")
    or fields.get(observed, "spec", "updateStrategy", "rollingUpdate", "partition")
  local to_update = partitioned and health.count(observed, "expectedUpdatedReplicas") or wanted
  return health.is_observed(observed)
    and health.count(observed, "updatedReplicas") >= to_update
    and health.count(observed, "availableReplicas") >= wanted
end
