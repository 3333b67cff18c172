-- Argo Workflow.
local fields = require("convoy.fields")
local managers = require("convoy.managers")
local pods = require("convoy.pods")
local references = require("convoy.references")

-- Steps differ in what they request, so only the workflow's own placement is known beforehand.
GetReplicas, ReviseReplica = pods.scaled_by("parallelism", function(object)
  return pods.template(nil, { fields.table(object, "spec") })
end)

-- The kind has no status subresource, so an update without the member's status would start the workflow again.
function Retain(desired, observed)
  managers.keep_suspension(desired, observed)
  desired.status = observed.status or desired.status
  return desired
end

function InterpretHealth(observed)
  local phase = fields.get(observed, "status", "phase")
  return fields.is_text(phase) and phase ~= "Failed" and phase ~= "Error"
end

local function containers_of(step)
  local containers = { step.container or step.script }
  fields.append(containers, fields.table(step, "containerSet", "containers"))
  fields.append(containers, step.initContainers)
  return fields.append(containers, step.sidecars)
end

function GetDependencies(object)
  local spec, found = fields.table(object, "spec"), references.of(object)
  for _, part in ipairs(fields.append({ spec }, spec.templates)) do
    local containers = {}
    -- Only the environment names other objects, and other fields may hold "{{...}}" where a pod has a number.
    for index, container in ipairs(containers_of(part)) do
      containers[index] = { name = "step", env = container.env, envFrom = container.envFrom }
    end
    local pod = { containers = containers, volumes = part.volumes, imagePullSecrets = part.imagePullSecrets }
    found.add_pod({ spec = pod })
    found.add("ServiceAccount", part.serviceAccountName)
    found.add("ServiceAccount", fields.get(part, "executor", "serviceAccountName"))
  end
  -- A name with a parameter in it is known only when the step runs.
  return fields.filter(found.list, function(reference) return not string.find(reference.name, "{{", 1, true) end)
end
