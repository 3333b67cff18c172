-- What the Flux kinds have in common.
local conditions = require("convoy.conditions")
local fields = require("convoy.fields")
local managers = require("convoy.managers")
local merge = require("convoy.merge")
local references = require("convoy.references")
local status = require("convoy.status")

local flux = {}

-- Flux sets these only while something is under way or wrong.
local ABNORMAL = {
  "Reconciling", "Stalled", "ArtifactOutdated", "FetchFailed", "BuildFailed", "IncludeUnavailable",
  "StorageOperationFailed", "Remediated", "Drifted",
}

-- Returns ReflectStatus and AggregateStatus. One cluster's value stands for each field of `sampled`.
function flux.status(sampled, shape)
  shape = shape or {}
  shape.conditions = conditions.rule({ anywhere = ABNORMAL })
  shape.lastHandledReconcileAt = merge.sample
  for _, key in ipairs(sampled) do shape[key] = merge.sample end
  return status.rules({ generations = true, fields = shape })
end

-- `flux suspend` and `flux resume`, run against a member, outlast an update from the hub.
flux.retain = managers.keep_suspension

-- Returns GetDependencies. Each of `needs.secrets` and `needs.config_maps` is a path from the spec to a reference by
-- name, and `needs.either` is the path to a list of references that give their own kind.
function flux.dependencies(needs)
  return function(object)
    local spec, found = fields.table(object, "spec"), references.of(object)
    for kind, paths in pairs({ Secret = needs.secrets, ConfigMap = needs.config_maps }) do
      for _, path in ipairs(paths) do found.add(kind, fields.table(spec, unpack(path)).name) end
    end
    for _, reference in ipairs(needs.either and fields.table(spec, unpack(needs.either)) or {}) do
      found.add(reference.kind, reference.name)
    end
    found.add("ServiceAccount", spec.serviceAccountName)
    found.add("ServiceAccount", fields.get(spec, "decryption", "serviceAccountName"))
    return found.list
  end
end

return flux
