-- Merge rules that give the hub one condition of each type, so that `kubectl wait` speaks of the whole fleet.
local fields = require("convoy.fields")
local merge = require("convoy.merge")

local conditions = {}

local function types_of(reports)
  local types, seen = {}, {}
  for _, report in ipairs(reports) do
    for _, condition in ipairs(fields.table(report.value)) do
      local name = fields.get(condition, "type")
      if name and not seen[name] then types[#types + 1], seen[name] = name, true end
    end
  end
  return types
end

-- What each cluster can be taken to say of one type. Where it says nothing, that is Unknown.
local function votes(reports, name, final)
  local all = merge.narrow(reports, function(list)
    return fields.filter(fields.table(list), function(condition) return fields.get(condition, "type") == name end)[1]
  end)
  for _, vote in ipairs(all) do
    local said = vote.value
    if not (said and (vote.live or final and said.status == "True")) then
      vote.value = {
        status = "Unknown",
        reason = "NotReported",
        message = vote.live and "not reported yet" or "not heard from",
        -- Schemas require times, and a fresh one would make every pass a write.
        lastTransitionTime = fields.get(said, "lastTransitionTime"),
        lastUpdateTime = fields.get(said, "lastUpdateTime"),
      }
    end
  end
  return all
end

local function combine(name, all, precedence, observed_generation)
  local deciding
  for _, status in ipairs(precedence) do
    deciding = fields.filter(all, function(vote) return (vote.value.status or "Unknown") == status end)
    if deciding[1] then break end
  end
  if not deciding[1] then return nil end

  local function latest(key)
    return merge.latest(merge.field(deciding, key)) or merge.latest(merge.field(all, key))
  end
  local first = deciding[1].value
  return {
    type = name,
    status = first.status or "Unknown",
    reason = first.reason,
    severity = first.severity,
    message = merge.message(merge.field(deciding, "message")) or first.message,
    lastTransitionTime = latest("lastTransitionTime"),
    lastUpdateTime = latest("lastUpdateTime"),
    lastProbeTime = latest("lastProbeTime"),
    -- A member counts generations of its own, which mean nothing on the hub.
    observedGeneration = first.observedGeneration and observed_generation and math.max(observed_generation, 0),
  }
end

-- A condition is True if it is True in every cluster. For the types in `options.anywhere`, one cluster is enough.
-- Those in `options.final` never turn back, so they hold even when their cluster cannot be reached.
function conditions.rule(options)
  return function(reports, observed_generation)
    local anywhere, final, merged = fields.positions(options.anywhere), fields.positions(options.final), {}
    for _, name in ipairs(types_of(reports)) do
      local precedence = anywhere[name] and { "True", "False", "Unknown" } or { "False", "Unknown", "True" }
      merged[#merged + 1] = combine(name, votes(reports, name, final[name]), precedence, observed_generation)
    end
    return merged
  end
end

-- For jobs, whose readers take the last condition for the job's state. So undecided conditions are left out, and the
-- list ends with the furthest of `options.stages` that is True.
function conditions.job_rule(options)
  return function(reports)
    local stages, furthest = fields.positions(options.stages), nil
    local merged = conditions.rule(options)(reports)
    for _, condition in ipairs(merged) do
      if condition.status == "True" and (stages[condition.type] or 0) > (furthest and stages[furthest.type] or 0) then
        furthest = condition
      end
    end
    local others = fields.filter(merged, function(each) return each ~= furthest and each.status ~= "Unknown" end)
    return fields.append(others, { furthest })
  end
end

return conditions
