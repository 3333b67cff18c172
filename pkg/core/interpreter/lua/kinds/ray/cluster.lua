-- KubeRay RayCluster.
local fields = require("convoy.fields")
local health = require("convoy.health")
local ray = require("convoy.ray")
local status = require("convoy.status")

function GetComponents(object)
  return ray.components(object.spec)
end

-- Ray's autoscaler sizes each worker group within its bounds, and names the workers to remove.
function Retain(desired, observed)
  if not fields.get(desired, "spec", "enableInTreeAutoscaling") then return desired end
  for _, group in ipairs(fields.table(desired, "spec", "workerGroupSpecs")) do
    for _, running in ipairs(fields.table(observed, "spec", "workerGroupSpecs")) do
      if running.groupName == group.groupName then
        group.replicas, group.scaleStrategy = running.replicas, running.scaleStrategy
      end
    end
  end
  return desired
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
