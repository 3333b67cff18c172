-- OpenKruise BroadcastJob.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetReplicas, ReviseReplica = pods.scaled_by("parallelism", pods.spec_template)
GetDependencies = references.of_pods(pods.spec_template)

-- The controller adds labels to the pod template, which no update may then change.
function Retain(desired, observed)
  local labels = fields.get(observed, "spec", "template", "metadata", "labels")
  if labels then fields.ensure(desired, "spec", "template", "metadata").labels = labels end
  return desired
end

local ENDINGS = { "Complete", "Failed" }

ReflectStatus, AggregateStatus = status.rules({
  fields = {
    desired = merge.sum,
    active = merge.live_sum,
    succeeded = merge.sum,
    failed = merge.sum,
    phase = merge.phase({
      "failed", "running", "paused", "completed",
      unheard = "running",
      final = { "failed", "completed" },
    }),
    conditions = conditions.job_rule({ stages = ENDINGS, final = ENDINGS, anywhere = { "Failed" } }),
    startTime = merge.earliest,
    completionTime = merge.finish_time,
  },
  required = { desired = 0, active = 0, succeeded = 0, failed = 0 },
})

function InterpretHealth(observed)
  return health.count(observed, "failed") == 0
    and health.count(observed, "active") + health.count(observed, "succeeded") > 0
end
