-- Kubeflow Notebook.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local status = require("convoy.status")

function GetReplicas(object)
  return 1, pods.requirements(pods.spec_template(object))
end

local reflect, aggregate = status.rules({
  fields = { readyReplicas = merge.live_sum, containerState = merge.sample, conditions = conditions.rule({}) },
  required = { readyReplicas = 0 },
})

ReflectStatus = reflect

-- The schema requires a state and conditions, and a script cannot return empty ones.
function AggregateStatus(template, items)
  local merged = aggregate(template, items).status
  if not next(fields.table(merged, "containerState")) then
    merged.containerState = { waiting = { reason = "NotReported" } }
  end
  if not next(fields.table(merged, "conditions")) then
    local ready = merged.readyReplicas >= math.max(#(items or {}), 1)
    merged.conditions = { { type = "Ready", status = ready and "True" or "False" } }
  end
  return template
end

function InterpretHealth(observed)
  local state = fields.table(observed, "status", "containerState")
  local ended = fields.table(state, "terminated")
  return state.running ~= nil
    or fields.get(state, "waiting", "reason") == "ContainerCreating"
    or (ended.reason == "Completed" and ended.exitCode == 0)
end
