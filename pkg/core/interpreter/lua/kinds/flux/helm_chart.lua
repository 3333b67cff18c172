-- Flux HelmChart.
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
InterpretHealth = health.is_ready

ReflectStatus, AggregateStatus =
  flux.status({ "artifact", "url", "observedChartName", "observedSourceArtifactRevision", "observedValuesFiles" })

GetDependencies = flux.dependencies({ secrets = { { "verify", "secretRef" } } })
