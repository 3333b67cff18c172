-- Builds ReflectStatus and AggregateStatus from one description of a kind's status.
local fields = require("convoy.fields")
local merge = require("convoy.merge")

local get, number = fields.get, fields.number

local status = {}

local TEMPLATE_GENERATION = "resourcetemplate.karmada.io/generation"

local function read(items)
  local reports = {}
  for index, item in ipairs(items or {}) do
    local live = item.status ~= nil and item.health ~= "Unknown"
    local troubled = live and item.health == "Unhealthy"
    reports[index] = { cluster = item.clusterName or "", value = item.status, live = live, troubled = troubled }
  end
  return reports
end

-- Whether the cluster has the template's latest generation, and its controller has acted on it.
local function is_current(report, generation)
  local function count(key) return number(report.value, key) or 0 end
  return report.live
    and count("observedGeneration") >= math.max(count("generation"), 1)
    and count("resourceTemplateGeneration") >= generation
end

-- The template's generation once every cluster is current. Until then, what the template says already.
local function observed_generation(template, reports)
  local generation = number(template, "metadata", "generation") or 0
  local current = fields.filter(reports, function(report) return is_current(report, generation) end)
  if #current == #reports and (#reports > 0 or get(template, "spec", "replicas") == 0) then return generation end
  local members_count = merge.max(merge.field(reports, "observedGeneration")) ~= nil
  return number(template, "status", "observedGeneration") or members_count and 0 or nil
end

-- Returns ReflectStatus and AggregateStatus.
--
-- `kind.fields` has a merge rule for each field that goes to the hub. `kind.required` has values for the fields that
-- the schema demands even before a cluster reports. `kind.generations` says that there is an `observedGeneration`.
function status.rules(kind)
  local function reflect(observed)
    local reflected = {}
    for key in pairs(kind.fields) do reflected[key] = get(observed, "status", key) end
    if kind.generations then
      reflected.observedGeneration = get(observed, "status", "observedGeneration")
      reflected.generation = get(observed, "metadata", "generation")
      reflected.resourceTemplateGeneration = number(observed, "metadata", "annotations", TEMPLATE_GENERATION)
    end
    return reflected
  end

  local function aggregate(template, items)
    local reports = read(items)
    local generation = kind.generations and observed_generation(template, reports) or nil
    local merged = merge.object(kind.fields)(reports, generation) or {}
    merged.observedGeneration = generation
    for key, value in pairs(kind.required or {}) do
      if merged[key] == nil then merged[key] = value end
    end
    template.status = merged
    return template
  end

  return reflect, aggregate
end

return status
