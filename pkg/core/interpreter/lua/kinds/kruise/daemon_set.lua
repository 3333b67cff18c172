-- OpenKruise Advanced DaemonSet.
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetDependencies = references.of_pods(pods.spec_template)

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    currentNumberScheduled = merge.sum,
    desiredNumberScheduled = merge.sum,
    updatedNumberScheduled = merge.sum,
    numberMisscheduled = merge.sum,
    numberUnavailable = merge.sum,
    numberReady = merge.live_sum,
    numberAvailable = merge.live_sum,
    daemonSetHash = merge.sample,
    updateRevision = merge.sample,
  },
  required = {
    currentNumberScheduled = 0,
    desiredNumberScheduled = 0,
    updatedNumberScheduled = 0,
    numberMisscheduled = 0,
    numberReady = 0,
  },
})

function InterpretHealth(observed)
  local wanted = health.count(observed, "desiredNumberScheduled")
  local held_back = health.held_back(observed, wanted)
  return health.is_observed(observed)
    and health.count(observed, "updatedNumberScheduled") >= wanted - held_back
    and health.count(observed, "numberAvailable") >= wanted
end
