-- KubeRay RayJob.
local fields = require("convoy.fields")
local merge = require("convoy.merge")
local ray = require("convoy.ray")
local status = require("convoy.status")

function GetComponents(object)
  return ray.components(fields.get(object, "spec", "rayClusterSpec"))
end

function GetDependencies(object)
  local found = ray.references(object, fields.get(object, "spec", "rayClusterSpec"))
  found.add_pod(fields.get(object, "spec", "submitterPodTemplate"))
  return found.list
end

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    jobStatus = merge.phase({
      "FAILED", "STOPPED", "", "PENDING", "RUNNING", "SUCCEEDED",
      unheard = "PENDING",
      final = { "FAILED", "STOPPED", "SUCCEEDED" },
    }),
    jobDeploymentStatus = merge.phase({
      "Failed", "ValidationFailed", "Retrying", "Suspending", "Suspended", "", "Initializing", "Waiting", "Running",
      "Complete",
      unheard = "Initializing",
      final = { "Failed", "ValidationFailed", "Complete" },
    }),
    reason = merge.sample,
    message = merge.message,
    succeeded = merge.sum,
    failed = merge.sum,
    startTime = merge.earliest,
    endTime = merge.finish_time,
    rayJobInfo = merge.object({ startTime = merge.earliest, endTime = merge.finish_time }),
    jobId = merge.sample,
    rayClusterName = merge.sample,
    dashboardURL = merge.sample,
    rayClusterStatus = merge.object(ray.cluster_status),
  },
})

function InterpretHealth(observed)
  local deployment = fields.get(observed, "status", "jobDeploymentStatus")
  local job = fields.get(observed, "status", "jobStatus")
  return (deployment == "Running" or deployment == "Complete") and job ~= "FAILED" and job ~= "STOPPED"
end
