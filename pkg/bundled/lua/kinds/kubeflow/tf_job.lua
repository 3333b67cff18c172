-- Kubeflow TFJob.
local training = require("convoy.training")

GetComponents, GetDependencies = training.roles("tfReplicaSpecs", string.lower)
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
