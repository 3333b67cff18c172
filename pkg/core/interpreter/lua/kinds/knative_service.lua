-- Knative Service. Each member's autoscaler decides its own replicas.
local conditions = require("convoy.conditions")
local health = require("convoy.health")
local merge = require("convoy.merge")
local pods = require("convoy.pods")
local references = require("convoy.references")
local status = require("convoy.status")

GetDependencies = references.of_pods(pods.spec_template)
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    conditions = conditions.rule({}),
    url = merge.sample,
    address = merge.sample,
    traffic = merge.sample,
    latestCreatedRevisionName = merge.sample,
    latestReadyRevisionName = merge.sample,
  },
})
