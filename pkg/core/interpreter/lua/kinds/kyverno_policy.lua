-- Kyverno Policy and ClusterPolicy.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local status = require("convoy.status")

ReflectStatus, AggregateStatus = status.rules({
  fields = {
    ready = merge.true_everywhere,
    conditions = conditions.rule({}),
    rulecount = merge.map(merge.sum),
    autogen = merge.sample,
    validatingadmissionpolicy = merge.sample,
  },
})

function InterpretHealth(observed)
  -- The condition has replaced the field.
  if health.condition(observed, "Ready") then return health.is_true(observed, "Ready") end
  return fields.get(observed, "status", "ready") == true
end
