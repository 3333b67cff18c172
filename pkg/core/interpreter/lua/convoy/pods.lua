-- Counts pods and says what they need.
local fields = require("convoy.fields")
local kube = require("kube")

local pods = {}

-- The most that a binding accepts.
local MAX_COMPONENT_NAME = 32

function pods.requirements(template)
  return fields.get(template, "spec") and kube.accuratePodRequirements(template) or nil
end

-- For a kind that counts unlike pods as one sort: the most of each resource that any of `groups` asks for, and the
-- first node claim and priority class.
function pods.largest(groups)
  local largest = {}
  for _, group in ipairs(groups) do
    local needs = group.replicas > 0 and group.replicaRequirements or {}
    largest.nodeClaim = largest.nodeClaim or needs.nodeClaim
    largest.priorityClassName = largest.priorityClassName or needs.priorityClassName
    for name, amount in pairs(needs.resourceRequest or {}) do
      local most = fields.ensure(largest, "resourceRequest")
      if kube.getResourceQuantity(amount) > kube.getResourceQuantity(most[name]) then most[name] = amount end
    end
  end
  return next(largest) and largest or nil
end

function pods.total(groups)
  local total = 0
  for _, group in ipairs(groups) do total = total + group.replicas end
  return total
end

-- Adds a group of like pods to a list of components. A name that is too long is cut, and kept distinct.
function pods.add_component(components, name, replicas, template)
  if #name > MAX_COMPONENT_NAME then
    local suffix = "-" .. #components
    name = string.sub(name, 1, MAX_COMPONENT_NAME - #suffix) .. suffix
  end
  components[#components + 1] = { name = name, replicas = replicas, replicaRequirements = pods.requirements(template) }
end

-- A pod template for a kind that describes its pods in fields of its own. `placements` are tables with a pod spec's
-- scheduling fields; later ones win, except that node selectors add up.
function pods.template(resources, placements)
  local spec = { containers = { { name = "main", resources = resources } } }
  for _, placement in ipairs(placements) do
    for label, value in pairs(fields.table(placement, "nodeSelector")) do
      fields.ensure(spec, "nodeSelector")[label] = value
    end
    for _, key in ipairs({ "affinity", "tolerations", "priorityClassName" }) do
      spec[key] = placement[key] or spec[key]
    end
  end
  return { spec = spec }
end

-- The usual place of a workload's pod template.
function pods.spec_template(object)
  return fields.get(object, "spec", "template")
end

-- What `spec[key]` asks for: 1 if it is unset, or a percentage.
function pods.wanted(object, key)
  return fields.number(object, "spec", key) or 1
end

-- Returns GetReplicas and ReviseReplica for a kind that keeps its count in `spec[key]`. A percentage is left alone.
function pods.scaled_by(key, template_of)
  local function count(object)
    return pods.wanted(object, key), pods.requirements(template_of(object))
  end
  local function revise(object, replicas)
    local spec = fields.ensure(object, "spec")
    -- An unset count is counted as 1, but may mean no limit, so it stays unset unless the share differs.
    if spec[key] == nil and replicas ~= 1 or tonumber(spec[key]) then spec[key] = replicas end
    return object
  end
  return count, revise
end

return pods
