-- Argo Rollout.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetReplicas, ReviseReplica = pods.scaled_by("replicas", pods.spec_template)
GetDependencies = references.of_pods(pods.spec_template)

local reflect, aggregate = status.rules({
  generations = true,
  fields = {
    replicas = merge.sum,
    updatedReplicas = merge.sum,
    HPAReplicas = merge.sum,
    readyReplicas = merge.live_sum,
    availableReplicas = merge.live_sum,
    phase = merge.phase({ "Degraded", "Progressing", "Paused", "Healthy", unheard = "Progressing" }),
    message = merge.message,
    currentPodHash = merge.sample,
    stableRS = merge.sample,
    selector = merge.sample,
    conditions = conditions.rule({ anywhere = { "InvalidSpec", "Paused", "ReplicaFailure" } }),
  },
})

ReflectStatus = reflect

function AggregateStatus(template, items)
  local merged = aggregate(template, items).status
  -- This kind keeps its generation as a string.
  merged.observedGeneration = merged.observedGeneration and string.format("%d", merged.observedGeneration)
  return template
end

-- Before version 1.0 the controller wrote no phase, and a hash in place of the generation.
local function has_rolled_out(observed)
  local wanted, updated = pods.wanted(observed, "replicas"), health.count(observed, "updatedReplicas")
  return fields.get(observed, "status", "observedGeneration") ~= nil
    and updated >= math.max(wanted, health.count(observed, "replicas"))
    and health.count(observed, "availableReplicas") >= wanted
    and fields.get(health.condition(observed, "Progressing"), "status") ~= "False"
    and not health.is_true(observed, "InvalidSpec")
end

function InterpretHealth(observed)
  local phase = fields.get(observed, "status", "phase")
  if phase == nil then return has_rolled_out(observed) end
  -- A canary may wait at a step for days, and serves all the while.
  local serving = phase == "Paused" and health.count(observed, "availableReplicas") >= pods.wanted(observed, "replicas")
  return health.is_observed(observed) and (phase == "Healthy" or serving)
end
