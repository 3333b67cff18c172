-- Kubeflow TFJob.
local training = require("convoy.training")

GetComponents, GetDependencies = training.roles("tfReplicaSpecs", {
  { name = "ps" }, { name = "worker" }, { name = "chief" }, { name = "master" }, { name = "evaluator" },
})
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
