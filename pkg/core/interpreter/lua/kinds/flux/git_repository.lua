-- Flux GitRepository.
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus = flux.status({
  "artifact", "includedArtifacts", "observedIgnore", "observedInclude", "observedRecurseSubmodules",
  "observedSparseCheckout", "sourceVerificationMode",
})

GetDependencies = flux.dependencies({ secrets = { { "secretRef" }, { "proxySecretRef" }, { "verify", "secretRef" } } })
