-- OpenKruise AdvancedCronJob.
local fields = require("convoy.fields")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetDependencies = references.of_pods(function(object)
  local choice = fields.table(object, "spec", "template")
  return pods.spec_template(choice.jobTemplate or choice.broadcastJobTemplate)
end)

ReflectStatus, AggregateStatus = status.rules({
  fields = { type = merge.sample, active = merge.concatenation, lastScheduleTime = merge.latest },
})
