-- Apache Flink FlinkDeployment.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local jvm = require("convoy.jvm")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local status = require("convoy.status")

local function memory(size, field)
  return jvm.quantity(jvm.mebibytes(size, "b", field))
end

local function template(spec, key)
  local manager = fields.table(spec, key)
  local resource = fields.table(manager, "resource")
  local requests = {
    cpu = resource.cpu and tostring(resource.cpu),
    memory = memory(resource.memory, "spec." .. key .. ".resource.memory"),
    ["ephemeral-storage"] = resource.ephemeralStorage,
  }
  local placements = { fields.table(spec, "podTemplate", "spec"), fields.table(manager, "podTemplate", "spec") }
  return pods.template(manager.resources or { requests = requests }, placements)
end

-- Unless their number is given, Flink starts enough task managers to have a slot for each parallel task.
local function task_managers(spec)
  local settings = fields.table(spec, "flinkConfiguration")
  local slots = fields.number(settings, "taskmanager.numberOfTaskSlots")
    or fields.number(settings, "taskmanager", "numberOfTaskSlots")
  local parallelism = fields.number(spec, "job", "parallelism") or 0
  if parallelism < 1 then parallelism = fields.number(settings, "parallelism.default") or 1 end
  return fields.number(spec, "taskManager", "replicas") or math.ceil(parallelism / math.max(slots or 1, 1))
end

function GetComponents(object)
  local spec, list = fields.table(object, "spec"), {}
  local job_managers = fields.number(spec, "jobManager", "replicas") or 1
  pods.add_component(list, "jobmanager", job_managers, template(spec, "jobManager"))
  pods.add_component(list, "taskmanager", task_managers(spec), template(spec, "taskManager"))
  return list
end

function GetReplicas(object)
  local groups = GetComponents(object)
  local requirements = pods.largest(groups)
  if requirements then requirements.namespace = fields.get(object, "metadata", "namespace") end
  return pods.total(groups), requirements
end

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    jobStatus = merge.object({
      state = merge.phase({
        "FAILED", "FAILING", "RESTARTING", "CANCELLING", "CANCELED", "SUSPENDED", "RECONCILING", "INITIALIZING",
        "CREATED", "RUNNING", "FINISHED",
        unheard = "RECONCILING",
        final = { "FAILED", "CANCELED", "FINISHED" },
      }),
    }, merge.sample),
    jobManagerDeploymentStatus = merge.phase({
      "ERROR", "MISSING", "DEPLOYING", "DEPLOYED_NOT_READY", "READY",
      unheard = "DEPLOYED_NOT_READY",
    }),
    lifecycleState = merge.phase({
      "FAILED", "ROLLING_BACK", "ROLLED_BACK", "UPGRADING", "SUSPENDED", "CREATED", "DEPLOYED", "STABLE",
      unheard = "DEPLOYED",
    }),
    taskManager = merge.object({ replicas = merge.sum }, merge.sample),
    conditions = conditions.rule({}),
    error = merge.sample,
    clusterInfo = merge.sample,
    reconciliationStatus = merge.sample,
  },
})

local STARTING = { CREATED = true, INITIALIZING = true, RECONCILING = true }
local FAILING = { FAILED = true, FAILING = true, RESTARTING = true }

-- A move removes the old copy once the new one is healthy, so a job that has failed or cannot start must not count.
function InterpretHealth(observed)
  local state = fields.get(observed, "status", "jobStatus", "state")
  -- A session cluster has no job.
  if not fields.is_text(state) then return fields.get(observed, "status", "jobManagerDeploymentStatus") == "READY" end
  return not STARTING[state] and not FAILING[state]
end
