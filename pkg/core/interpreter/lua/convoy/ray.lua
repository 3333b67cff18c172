-- A Ray cluster's spec and status, which RayJob and RayService embed.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")

local ray = {}

ray.cluster_status = {
  conditions = conditions.rule({ anywhere = { "ReplicaFailure", "RayClusterSuspending" } }),
  state = merge.phase({ "failed", "unhealthy", "", "suspended", "ready", unheard = "" }),
  reason = merge.message,
  readyWorkerReplicas = merge.live_sum,
  availableWorkerReplicas = merge.live_sum,
  desiredWorkerReplicas = merge.sum,
  minWorkerReplicas = merge.sum,
  maxWorkerReplicas = merge.sum,
  desiredCPU = merge.quantity_sum,
  desiredMemory = merge.quantity_sum,
  desiredGPU = merge.quantity_sum,
  desiredTPU = merge.quantity_sum,
  endpoints = merge.sample,
  head = merge.sample,
  lastUpdateTime = merge.latest,
  stateTransitionTimes = merge.map(merge.latest),
}

-- How many pods make one replica of a worker group.
function ray.hosts(group)
  return math.max(group.numOfHosts or 1, 1)
end

-- The pods that the operator runs for a worker group.
function ray.workers(group)
  if group.suspend then return 0 end
  return math.min(math.max(group.replicas or 0, group.minReplicas or 0), group.maxReplicas or math.huge)
    * ray.hosts(group)
end

function ray.components(cluster)
  local list, head = {}, fields.get(cluster, "headGroupSpec")
  if head then pods.add_component(list, "ray-head", 1, head.template) end
  for index, group in ipairs(fields.table(cluster, "workerGroupSpecs")) do
    local name = fields.is_text(group.groupName) and group.groupName or "worker-" .. index
    pods.add_component(list, name, ray.workers(group), group.template)
  end
  return list
end

-- A collection of what the cluster's pods need.
function ray.references(object, cluster)
  local found = references.of(object)
  found.add_pod(fields.get(cluster, "headGroupSpec", "template"))
  for _, group in ipairs(fields.table(cluster, "workerGroupSpecs")) do found.add_pod(group.template) end
  for _, key in ipairs({ "redisUsername", "redisPassword" }) do
    found.add("Secret", fields.get(cluster, "gcsFaultToleranceOptions", key, "valueFrom", "secretKeyRef", "name"))
  end
  return found
end

return ray
