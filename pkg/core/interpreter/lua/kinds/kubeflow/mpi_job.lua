-- Kubeflow MPIJob.
local training = require("convoy.training")

GetComponents, GetDependencies =
  training.roles("mpiReplicaSpecs", { { name = "Launcher" }, { name = "Worker", default = 0 } })
ReflectStatus, AggregateStatus = training.reflect, training.aggregate
InterpretHealth = training.is_healthy
