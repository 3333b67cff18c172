-- Kubeflow MPIJob.
local training = require("convoy.training")

GetComponents, GetDependencies = training.roles("mpiReplicaSpecs", tostring)
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
