-- Flux Bucket.
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
InterpretHealth = health.is_ready
ReflectStatus, AggregateStatus = flux.status({ "artifact", "url", "observedIgnore" })

GetDependencies = flux.dependencies({
  secrets = {
    { "secretRef" }, { "certSecretRef" }, { "proxySecretRef" }, { "sts", "secretRef" }, { "sts", "certSecretRef" },
  },
})
