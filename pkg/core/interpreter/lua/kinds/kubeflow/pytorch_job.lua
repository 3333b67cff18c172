-- Kubeflow PyTorchJob.
local training = require("convoy.training")

GetComponents, GetDependencies = training.roles("pytorchReplicaSpecs", { { name = "master" }, { name = "worker" } })
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
