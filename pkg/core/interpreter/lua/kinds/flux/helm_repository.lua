-- Flux HelmRepository.
local fields = require("convoy.fields")
local flux = require("convoy.flux")
local health = require("convoy.health")

Retain = flux.retain
ReflectStatus, AggregateStatus = flux.status({ "artifact", "url" })
GetDependencies = flux.dependencies({ secrets = { { "secretRef" }, { "certSecretRef" } } })

function InterpretHealth(observed)
  -- A repository of type `oci` is only an address, to which Flux gives no conditions.
  local static = fields.get(observed, "spec", "type") == "oci" and not health.condition(observed, "Ready")
  return static or health.is_ready(observed)
end
