-- Flux Kustomization. Its inventory, which lists every applied object, stays in the member.
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus =
  flux.status({ "lastAppliedRevision", "lastAppliedOriginRevision", "lastAttemptedRevision" })

GetDependencies = flux.dependencies({
  secrets = { { "kubeConfig", "secretRef" }, { "decryption", "secretRef" } },
  config_maps = { { "kubeConfig", "configMapRef" } },
  either = { "postBuild", "substituteFrom" },
})
