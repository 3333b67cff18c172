-- Flux HelmRelease.
local flux = require("convoy.flux")
local health = require("convoy.health")
local merge = require("convoy.merge")

Retain = flux.retain
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus = flux.status({
  "helmChart", "storageNamespace", "lastAppliedRevision", "lastAttemptedRevision", "lastAttemptedRevisionDigest",
  "lastAttemptedValuesChecksum", "lastAttemptedConfigDigest", "lastAttemptedReleaseAction", "lastReleaseRevision",
}, { failures = merge.sum, installFailures = merge.sum, upgradeFailures = merge.sum })

GetDependencies = flux.dependencies({
  secrets = { { "kubeConfig", "secretRef" }, { "chart", "spec", "verify", "secretRef" } },
  config_maps = { { "kubeConfig", "configMapRef" } },
  either = { "valuesFrom" },
})
