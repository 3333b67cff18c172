-- Volcano Job.
local fields = require("convoy.fields")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local status = require("convoy.status")

-- A task counts with the pods that must start together.
function GetComponents(object)
  local list = {}
  for index, task in ipairs(fields.table(object, "spec", "tasks")) do
    local name = fields.is_text(task.name) and task.name or "task-" .. index - 1
    pods.add_component(list, name, tonumber(task.minAvailable or task.replicas or 1), task.template)
  end
  return list
end

local JOB_DEFAULTS = { "queue", "schedulerName", "maxRetry", "minAvailable", "plugins" }
local TASK_DEFAULTS = { "name", "minAvailable", "maxRetry" }

local function fill(ours, theirs, keys)
  for _, key in ipairs(keys) do
    if ours[key] == nil then ours[key] = theirs[key] end
  end
end

-- Volcano's webhook fills these in only at creation, and refuses an update that lacks them.
function Retain(desired, observed)
  local spec, running = fields.ensure(desired, "spec"), fields.table(observed, "spec")
  fill(spec, running, JOB_DEFAULTS)
  for name, arguments in pairs(running.plugins or {}) do
    if spec.plugins[name] == nil then spec.plugins[name] = arguments end
  end
  for index, task in ipairs(spec.tasks or {}) do
    local theirs = fields.table(running, "tasks", index)
    fill(task, theirs, TASK_DEFAULTS)
    fill(fields.table(task, "template", "spec"), fields.table(theirs, "template", "spec"), { "dnsPolicy" })
    -- A minimum that was defaulted from more replicas than are now wanted would be refused.
    if task.minAvailable and task.replicas then task.minAvailable = math.min(task.minAvailable, task.replicas) end
  end
  local total = 0
  for _, task in ipairs(spec.tasks or {}) do total = total + (task.replicas or 0) end
  if spec.minAvailable and spec.minAvailable == running.minAvailable then
    spec.minAvailable = math.min(spec.minAvailable, total)
  end
  return desired
end

local SECONDS = { h = 3600, m = 60, s = 1, ms = 1e-3 }

-- Of a duration such as "1h2m3.5s".
local function seconds(duration)
  local total = 0
  for amount, unit in string.gmatch(tostring(duration), "(%d+%.?%d*)([^%d]+)") do
    total = total + tonumber(amount) * (SECONDS[unit] or 0)
  end
  return total
end

ReflectStatus, AggregateStatus = status.rules({
  fields = {
    state = merge.object({
      phase = merge.phase({
        "Failed", "Aborted", "Terminated", "Aborting", "Terminating", "Restarting", "Pending", "Running", "Completing",
        "Completed",
        unheard = "Pending",
        final = { "Failed", "Terminated", "Completed" },
      }),
      lastTransitionTime = merge.latest,
      reason = merge.sample,
      message = merge.message,
    }),
    minAvailable = merge.sum,
    pending = merge.sum,
    running = merge.live_sum,
    succeeded = merge.sum,
    failed = merge.sum,
    terminating = merge.sum,
    unknown = merge.sum,
    retryCount = merge.sum,
    version = merge.max,
    runningDuration = merge.greatest_by(seconds),
    taskStatusCount = merge.map(merge.object({ phase = merge.object({ Running = merge.live_sum }, merge.sum) })),
    controlledResources = merge.map(merge.sample),
    -- A history of phases, with no types to merge by.
    conditions = merge.sample,
  },
})

local HEALTHY = { Running = true, Completing = true, Completed = true }

function InterpretHealth(observed)
  return HEALTHY[fields.get(observed, "status", "state", "phase")] == true
end
