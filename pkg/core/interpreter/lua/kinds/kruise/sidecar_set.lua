-- OpenKruise SidecarSet, which runs no pods of its own.
local fields = require("convoy.fields")
local health = require("convoy.health")
local merge = require("convoy.merge")
local references = require("convoy.references")
local status = require("convoy.status")

function GetReplicas()
  return 0
end

-- The member's webhook works these out, and its controller tells by them which pods to update.
function Retain(desired, observed)
  for _, key in ipairs({ "kruise.io/sidecarset-hash", "kruise.io/sidecarset-hash-without-image" }) do
    local hash = fields.get(observed, "metadata", "annotations", key)
    if hash then fields.ensure(desired, "metadata", "annotations")[key] = hash end
  end
  return desired
end

-- The kind is cluster-scoped: unless it is confined to a namespace, there is no telling where its references lead.
function GetDependencies(object)
  local spec = fields.table(object, "spec")
  local namespace = spec.namespace or fields.get(object, "metadata", "namespace")
  if not fields.is_text(namespace) then return {} end
  local found = references.within(namespace)
  found.add_pod({
    spec = {
      containers = spec.containers,
      initContainers = spec.initContainers,
      volumes = spec.volumes,
      imagePullSecrets = spec.imagePullSecrets,
    },
  })
  return found.list
end

ReflectStatus, AggregateStatus = status.rules({
  generations = true,
  fields = {
    matchedPods = merge.sum,
    updatedPods = merge.sum,
    readyPods = merge.live_sum,
    updatedReadyPods = merge.live_sum,
  },
  required = { matchedPods = 0, updatedPods = 0, readyPods = 0 },
})

function InterpretHealth(observed)
  local matched = fields.number(observed, "status", "matchedPods")
  return matched ~= nil and health.count(observed, "updatedPods") >= matched
end
