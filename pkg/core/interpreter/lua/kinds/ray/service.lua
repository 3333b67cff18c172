-- KubeRay RayService. Its replicas are the head and the workers' pods.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local ray = require("convoy.ray")
local status = require("convoy.status")

local function cluster(object)
  return fields.table(object, "spec", "rayClusterConfig")
end

function GetReplicas(object)
  local groups = ray.components(cluster(object))
  return pods.total(groups), pods.largest(groups)
end

-- Every copy has a head. The rest is shared among the worker groups in proportion, or evenly if all are empty.
function ReviseReplica(object, replicas)
  local groups = fields.filter(fields.table(cluster(object), "workerGroupSpecs"), function(group)
    return not group.suspend
  end)
  local current = 0
  for _, group in ipairs(groups) do current = current + ray.workers(group) end

  local pods_left, weight_left = math.max(replicas - 1, 0), current > 0 and current or #groups
  for _, group in ipairs(groups) do
    local weight = current > 0 and ray.workers(group) or 1
    group.replicas = weight > 0 and math.floor(pods_left * weight / (weight_left * ray.hosts(group))) or 0
    -- The operator would otherwise raise the count again.
    group.minReplicas = group.minReplicas and math.min(group.minReplicas, group.replicas)
    pods_left, weight_left = pods_left - group.replicas * ray.hosts(group), weight_left - weight
  end
  return object
end

function GetDependencies(object)
  return ray.references(object, cluster(object)).list
end

local application = merge.object({
  status = merge.phase({
    "DEPLOY_FAILED", "UNHEALTHY", "DELETING", "NOT_STARTED", "DEPLOYING", "RUNNING",
    unheard = "NOT_STARTED",
  }),
}, merge.sample)

local serving = merge.object({
  applicationStatuses = merge.map(application),
  rayClusterStatus = merge.object(ray.cluster_status),
}, merge.sample)

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    conditions = conditions.rule({ anywhere = { "UpgradeInProgress", "RollbackInProgress" } }),
    serviceStatus = merge.phase({ "", "Running", unheard = "" }),
    numServeEndpoints = merge.live_sum,
    lastUpdateTime = merge.latest,
    activeServiceStatus = serving,
    pendingServiceStatus = merge.sample,
  },
})

function InterpretHealth(observed)
  -- Older operators write no conditions.
  if health.condition(observed, "Ready") then return health.is_true(observed, "Ready") end
  return fields.get(observed, "status", "serviceStatus") == "Running"
end
