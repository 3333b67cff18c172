-- LeaderWorkerSet. A replica is one group of a leader and its workers, which is never split between clusters.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

-- The leader's template and the workers'.
local function templates(object)
  local group = fields.table(object, "spec", "leaderWorkerTemplate")
  return group.leaderTemplate or group.workerTemplate, group.workerTemplate
end

-- Requirements must fit one node, which a whole group need not: the largest pod stands for it.
function GetReplicas(object)
  local leader, worker = templates(object)
  local size, group = fields.number(object, "spec", "leaderWorkerTemplate", "size") or 1, {}
  pods.add_component(group, "worker", size - 1, worker)
  pods.add_component(group, "leader", 1, leader)
  return pods.wanted(object, "replicas"), pods.largest(group)
end

function ReviseReplica(object, replicas)
  fields.ensure(object, "spec").replicas = replicas
  return object
end

GetDependencies = references.of_pods(templates)

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    replicas = merge.sum,
    updatedReplicas = merge.sum,
    readyReplicas = merge.live_sum,
    hpaPodSelector = merge.sample,
    conditions = conditions.rule({ anywhere = { "Progressing", "UpdateInProgress" } }),
  },
})

function InterpretHealth(observed)
  local wanted = pods.wanted(observed, "replicas")
  local held_back = fields.number(observed, "spec", "rolloutStrategy", "rollingUpdateConfiguration", "partition") or 0
  -- Older controllers write no observedGeneration.
  return (fields.get(observed, "status", "observedGeneration") == nil or health.is_observed(observed))
    and health.count(observed, "updatedReplicas") >= wanted - held_back
    and health.count(observed, "readyReplicas") >= wanted
end
