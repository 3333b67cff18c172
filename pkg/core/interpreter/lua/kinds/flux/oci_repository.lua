-- Flux OCIRepository.
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus =
  flux.status({ "artifact", "url", "contentConfigChecksum", "observedIgnore", "observedLayerSelector" })

GetDependencies = flux.dependencies({
  secrets = {
    { "secretRef" }, { "certSecretRef" }, { "proxySecretRef" }, { "verify", "secretRef" },
    { "verify", "trustedRootSecretRef" },
  },
})
