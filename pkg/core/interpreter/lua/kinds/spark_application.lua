-- Kubeflow Spark Operator SparkApplication.
local fields = require("convoy.fields")
local jvm = require("convoy.jvm")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local status = require("convoy.status")

-- Spark's defaults, in MiB.
local DEFAULT_HEAP, LEAST_OVERHEAD = 1024, 384

local function setting(spec, key)
  return fields.get(spec, "sparkConf", key)
end

local function mebibytes(spec, role, field, key)
  return jvm.mebibytes(fields.get(spec, role, field), "m", "spec." .. role .. "." .. field)
    or jvm.mebibytes(setting(spec, key), "m", "spec.sparkConf." .. key)
end

-- What Spark requests for a pod: the heap, its overhead, and an executor's memory outside the heap.
local function memory(spec, role)
  local heap = mebibytes(spec, role, "memory", "spark." .. role .. ".memory") or DEFAULT_HEAP
  local outside_jvm = spec.type == "Python" or spec.type == "R"
  local factor = fields.number(spec, "memoryOverheadFactor") or outside_jvm and 0.4 or 0.1
  local overhead = mebibytes(spec, role, "memoryOverhead", "spark." .. role .. ".memoryOverhead")
  local total = heap + (overhead or math.max(heap * factor, LEAST_OVERHEAD))
  local function add(key, bare_unit)
    total = total + (jvm.mebibytes(setting(spec, key), bare_unit, "spec.sparkConf." .. key) or 0)
  end
  if role == "executor" and spec.type == "Python" then add("spark.executor.pyspark.memory", "m") end
  if role == "executor" and setting(spec, "spark.memory.offHeap.enabled") == "true" then
    add("spark.memory.offHeap.size", "b")
  end
  return jvm.quantity(total)
end

local function template(spec, role)
  local pod = fields.table(spec, role)
  local cores = pod.coreRequest or pod.cores or setting(spec, "spark." .. role .. ".cores") or 1
  local requests = { cpu = tostring(cores), memory = memory(spec, role) }
  if fields.get(pod, "gpu", "name") then requests[pod.gpu.name] = tostring(pod.gpu.quantity or 0) end
  local placements = { fields.table(pod, "template", "spec"), { nodeSelector = spec.nodeSelector }, pod }
  return pods.template({ requests = requests }, placements)
end

-- How many executors the application starts with.
local function executors(spec)
  local given = fields.number(spec, "executor", "instances") or fields.number(setting(spec, "spark.executor.instances"))
  local dynamic = fields.table(spec, "dynamicAllocation")
  if not dynamic.enabled then return given or 1 end
  return math.max(given or 0, dynamic.initialExecutors or 0, dynamic.minExecutors or 0)
end

function GetComponents(object)
  local spec, list = fields.table(object, "spec"), {}
  pods.add_component(list, "driver", 1, template(spec, "driver"))
  pods.add_component(list, "executor", executors(spec), template(spec, "executor"))
  return list
end

ReflectStatus, AggregateStatus = status.rules({
  fields = {
    applicationState = merge.object({
      state = merge.phase({
        "FAILED", "SUBMISSION_FAILED", "FAILING", "UNKNOWN", "INVALIDATING", "PENDING_RERUN", "SUSPENDING", "SUSPENDED",
        "RESUMING", "", "SUBMITTED", "RUNNING", "SUCCEEDING", "COMPLETED",
        unheard = "UNKNOWN",
        final = { "FAILED", "COMPLETED" },
      }),
      errorMessage = merge.message,
    }),
    executorState = merge.map(merge.sample),
    executionAttempts = merge.sum,
    submissionAttempts = merge.sum,
    lastSubmissionAttemptTime = merge.latest,
    terminationTime = merge.finish_time,
    driverInfo = merge.sample,
    sparkApplicationId = merge.sample,
    submissionID = merge.sample,
  },
  required = { driverInfo = { podName = "" } },
})

local UNHEALTHY = { FAILED = true, SUBMISSION_FAILED = true, FAILING = true, UNKNOWN = true }

function InterpretHealth(observed)
  local state = fields.get(observed, "status", "applicationState", "state")
  return state ~= nil and not UNHEALTHY[state]
end
