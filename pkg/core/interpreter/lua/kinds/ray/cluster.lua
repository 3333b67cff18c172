-- KubeRay RayCluster.
local fields = require("convoy.fields")
local health = require("convoy.health")
local ray = require("convoy.ray")
local status = require("convoy.status")

function GetComponents(object)
  return ray.components(object.spec)
end

function GetDependencies(object)
  return ray.references(object, object.spec).list
end

ReflectStatus, AggregateStatus = status.rules({ generations = true, fields = ray.cluster_status })

function InterpretHealth(observed)
  -- Older operators write no conditions.
  if not health.condition(observed, "HeadPodReady") then return fields.get(observed, "status", "state") == "ready" end
  return health.is_true(observed, "HeadPodReady")
    and health.is_true(observed, "RayClusterProvisioned")
    and not health.is_true(observed, "ReplicaFailure")
end
