-- Collects the objects that a template needs, each once.
local fields = require("convoy.fields")
local kube = require("kube")

local references = {}

-- A collection, in one namespace. Its `list` is what GetDependencies returns.
function references.within(namespace)
  local found, seen = { list = {} }, {}

  -- Adds an object, by default of the core group, if it has a name. Every namespace has its own default ServiceAccount.
  function found.add(kind, name, version)
    if not (fields.is_text(kind) and fields.is_text(name)) or seen[kind .. "/" .. name] then return end
    if kind == "ServiceAccount" and name == "default" then return end
    seen[kind .. "/" .. name] = true
    found.list[#found.list + 1] = { apiVersion = version or "v1", kind = kind, namespace = namespace, name = name }
  end

  function found.add_pod(template)
    if not fields.get(template, "spec") then return end
    for _, reference in ipairs(kube.getPodDependencies(template, namespace) or {}) do
      found.add(reference.kind, reference.name, reference.apiVersion)
    end
  end

  return found
end

function references.of(object)
  return references.within(fields.get(object, "metadata", "namespace") or "default")
end

-- Returns GetDependencies for a kind whose needs are those of its pods. `templates_of` returns one or more templates.
function references.of_pods(templates_of)
  return function(object)
    local found = references.of(object)
    for _, template in pairs({ templates_of(object) }) do found.add_pod(template) end
    return found.list
  end
end

-- A StatefulSet's controller makes the claims that its volumeClaimTemplates name, in place of such volumes.
function references.without_claim_templates(list, stateful_set_spec)
  local made = {}
  for _, claim in ipairs(fields.table(stateful_set_spec, "volumeClaimTemplates")) do
    made[fields.get(claim, "metadata", "name") or ""] = true
  end
  return fields.filter(list, function(each) return not (each.kind == "PersistentVolumeClaim" and made[each.name]) end)
end

return references
