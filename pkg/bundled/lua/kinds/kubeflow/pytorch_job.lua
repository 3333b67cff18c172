-- Kubeflow PyTorchJob.
local training = require("convoy.training")

GetComponents, GetDependencies = training.roles("pytorchReplicaSpecs", string.lower)
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
