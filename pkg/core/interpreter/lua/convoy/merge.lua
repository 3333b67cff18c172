-- Rules that make one value of the hub's status out of the clusters' values.
--
-- A rule takes a list with one report for each target cluster: { cluster, value, live, troubled }. `value` is nil
-- where the cluster gave none. A report that is not `live` is silence, or the last word of an unreachable cluster.
-- No rule reads the clock, so the same reports always give the same status. No rule makes up a field that no cluster
-- gave: an older CRD would prune it, and the stored status would never equal ours.
local fields = require("convoy.fields")

local merge = {}

-- Counters are int32 in every schema.
local MAX_COUNT = 2 ^ 31 - 1
-- Together these keep a message under the 32768 characters that a condition may hold.
local MAX_NAMED_CLUSTERS, MAX_MESSAGE_BYTES = 10, 2048

-- The same reports, with each value replaced by a part of it.
function merge.narrow(reports, part)
  local narrowed = {}
  for index, report in ipairs(reports) do
    narrowed[index] =
      { cluster = report.cluster, live = report.live, troubled = report.troubled, value = part(report.value) }
  end
  return narrowed
end

function merge.field(reports, key)
  return merge.narrow(reports, function(value) return fields.get(value, key) end)
end

-- A rule for an object: `shape` has a rule for each field, and `rest`, if given, is the rule for all other fields.
function merge.object(shape, rest)
  return function(reports, observed_generation)
    local rules, merged = {}, nil
    for _, report in ipairs(reports) do
      for key in pairs(fields.table(report.value)) do rules[key] = shape[key] or rest end
    end
    for key, rule in pairs(rules) do
      merged = merged or {}
      merged[key] = rule(merge.field(reports, key), observed_generation)
    end
    return merged
  end
end

-- A rule for a map, which applies `rule` key by key.
function merge.map(rule)
  return merge.object({}, rule)
end

local function add(reports, live_only)
  local sum
  for _, report in ipairs(reports) do
    if type(report.value) == "number" then
      local counts = report.live or not live_only
      sum = math.min((sum or 0) + (counts and math.max(report.value, 0) or 0), MAX_COUNT)
    end
  end
  return sum
end

-- For what exists, whether or not its cluster can be reached.
function merge.sum(reports)
  return add(reports, false)
end

-- For what is ready, which only a reachable cluster can vouch for.
function merge.live_sum(reports)
  return add(reports, true)
end

function merge.quantity_sum(reports)
  local sum
  for _, report in ipairs(reports) do
    if report.value ~= nil then sum = require("kube").resourceAdd(sum, tostring(report.value)) end
  end
  return sum
end

-- A rule that takes the value with the greatest `measure`, and the last of several. A nil measure rules a value out.
function merge.greatest_by(measure)
  return function(reports)
    local best, greatest
    for _, report in ipairs(reports) do
      local size = report.value ~= nil and measure(report.value, report)
      if size and (greatest == nil or size >= greatest) then best, greatest = report.value, size end
    end
    return best
  end
end

merge.max = merge.greatest_by(function(value) return tonumber(value) end)

-- For what cannot be combined: one cluster's value. An unhealthy cluster has most to tell, an unreachable one least.
merge.sample = merge.greatest_by(function(value, report)
  if value == "" or type(value) == "table" and not next(value) then return -1 end
  return report.troubled and 2 or report.live and 1 or 0
end)

-- Kubernetes writes times in UTC and in one format, so they sort as text.
local function times(reports)
  local found = {}
  for _, report in ipairs(reports) do
    if fields.is_text(report.value) then found[#found + 1] = report.value end
  end
  table.sort(found)
  return found
end

function merge.earliest(reports)
  return times(reports)[1]
end

function merge.latest(reports)
  return (table.remove(times(reports)))
end

-- The latest time, once every cluster has one.
function merge.finish_time(reports)
  local found = times(reports)
  return #found == #reports and found[#found] or nil
end

function merge.concatenation(reports)
  local all = {}
  for _, report in ipairs(reports) do fields.append(all, fields.table(report.value)) end
  return all
end

function merge.true_everywhere(reports)
  return #fields.filter(reports, function(report) return report.live and report.value == true end) == #reports
end

local function shorten(text)
  if #text <= MAX_MESSAGE_BYTES then return text end
  -- Bytes 128 to 191 continue a UTF-8 character, which must not be cut in two.
  local cut = MAX_MESSAGE_BYTES + 1
  while string.byte(text, cut) >= 128 and string.byte(text, cut) < 192 do cut = cut - 1 end
  return string.sub(text, 1, cut - 1) .. "..."
end

-- "east=one message, west=another"
function merge.message(reports)
  local spoken, parts = fields.filter(reports, function(report) return fields.is_text(report.value) end), {}
  for index = 1, math.min(#spoken, MAX_NAMED_CLUSTERS) do
    parts[index] = spoken[index].cluster .. "=" .. shorten(spoken[index].value)
  end
  if #spoken > #parts then parts[#parts + 1] = string.format("and %d more", #spoken - #parts) end
  return parts[1] and table.concat(parts, ", ")
end

-- A rule that takes the first of `phases` that any cluster is in. A cluster that is not heard from is in
-- `phases.unheard`, unless it had reached one of `phases.final`. A phase that is not listed ranks just before that.
function merge.phase(phases)
  return function(reports)
    local ranks, final = fields.positions(phases), fields.positions(phases.final)
    local first, least
    for _, report in ipairs(reports) do
      local phase = (report.live or final[report.value]) and report.value or phases.unheard
      local rank = ranks[phase] or ranks[phases.unheard] - 0.5
      if least == nil or rank < least then first, least = phase, rank end
    end
    return first
  end
end

return merge
