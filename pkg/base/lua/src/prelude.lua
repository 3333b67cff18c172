-- Runs once in each state, with Lua's real globals, and returns the function that makes a call.
--
-- A script reaches only tables that were made for its call. What calls share are functions, which it cannot open.
-- Lua's hook does not fire inside C, so a C function that loops over an index of the script's choosing is replaced
-- by one that loops in Lua. String methods (`text:sub()`) are the script's to change, so only setup code uses them.

local host = ...
local caught, number_text = host.caught, host.number_text
local error, next, pcall, select, setfenv, tonumber, tostring, type, unpack, xpcall =
  error, next, pcall, select, setfenv, tonumber, tostring, type, unpack, xpcall

-- Lua's own bound on the values that a C function returns.
local MAX_VALUES = 8000
local MAX_INDEX = 2 ^ 31 - 2
-- Each directive is a call to strftime, which cannot be interrupted.
local MAX_DATE_FORMAT = 1000

local function expect(value, kind, position, name)
  if type(value) ~= kind then
    error("bad argument #" .. position .. " to '" .. name .. "' (" .. kind .. " expected, got " .. type(value) .. ")", 0)
  end
end

local function index(value, position, name)
  local number = tonumber(value)
  expect(number or value, "number", position, name)
  if not (number >= -MAX_INDEX and number <= MAX_INDEX) then
    error("bad argument #" .. position .. " to '" .. name .. "' (index out of range)", 0)
  end
  return (math.modf(number))
end

local function disable(library, prefix, names)
  for name in names:gmatch("%S+") do
    library[name] = host.disabled(prefix .. name)
  end
  return library
end

local function keep(library, source, names)
  for name in names:gmatch("%S+") do
    library[name] = source[name]
  end
  return library
end

-- Returns a function that copies `source`. A constructor sizes its table once, where a loop would grow it.
local function copier(source)
  local fields = {}
  for name in next, source do
    fields[#fields + 1] = ("[%q] = source[%q]"):format(name, name)
  end
  table.sort(fields)
  return loadstring("local source = ... return function() return {" .. table.concat(fields, ",") .. "} end")(source)
end

-- `a .. b` is compiled as `a .. join .. b`, which Lua evaluates from the right within one instruction.
local join, joining, right = newproxy(true), newproxy(true), nil

local function operand(value)
  if type(value) ~= "number" then
    error("attempt to concatenate a " .. type(value) .. " value", 3)
  end
  return number_text(value)
end

getmetatable(join).__concat = function(_, value)
  right = type(value) == "string" and value or operand(value)
  return joining
end

getmetatable(joining).__concat = function(value)
  return (type(value) == "string" and value or operand(value)) .. right
end

-- selene: allow(global_usage)
local base = keep({}, _G, "_VERSION assert error ipairs next pairs select tonumber type")
disable(base, "", [[collectgarbage dofile getfenv getmetatable load loadfile loadstring module newproxy
  rawequal rawget rawset setfenv setmetatable]])

function base.print() end

function base.tostring(value)
  return type(value) == "number" and number_text(value) or tostring(value)
end

local function settle(ok, ...)
  if ok then
    return true, ...
  end
  return false, caught((...))
end

function base.pcall(...)
  return settle(pcall(...))
end

local function handle(handler, ok, ...)
  if ok then
    return true, ...
  end
  local _, result = settle(pcall(handler, (...)))
  return false, result
end

-- The handler runs after the stack has unwound, and so never sees a limit.
function base.xpcall(body, handler)
  return handle(handler, settle(pcall(body)))
end

function base.unpack(list, first, last)
  expect(list, "table", 1, "unpack")
  first, last = index(first or 1, 2, "unpack"), index(last or #list, 3, "unpack")
  -- Lua's own check overflows on a wide range.
  if last - first >= MAX_VALUES then
    error("too many results to unpack", 0)
  end
  return unpack(list, first, last)
end

local tables = keep({ concat = host.concat }, table, "getn maxn")

function tables.insert(list, ...)
  expect(list, "table", 1, "insert")
  local count, position, value = select("#", ...), ...
  if count == 1 then
    list[#list + 1] = position
  elseif count == 0 then
    error("wrong number of arguments to 'insert'", 0)
  else
    position = index(position, 2, "insert")
    for i = #list, position, -1 do
      list[i + 1] = list[i]
    end
    list[position] = value
  end
end

function tables.remove(list, position)
  expect(list, "table", 1, "remove")
  local last = #list
  position = position and index(position, 2, "remove") or last
  if position < 1 or position > last then
    return nil
  end
  local value = list[position]
  for i = position, last - 1 do
    list[i] = list[i + 1]
  end
  list[last] = nil
  return value
end

local function ascending(a, b)
  return a < b
end

-- The comparison is always a Lua function, so that the hook fires.
function tables.sort(list, before)
  expect(list, "table", 1, "sort")
  table.sort(list, before and function(a, b) return (before(a, b)) end or ascending)
end

function tables.foreach(map, visit)
  expect(map, "table", 1, "foreach")
  for key, value in next, map do
    local result = visit(key, value)
    if result ~= nil then
      return result
    end
  end
end

function tables.foreachi(list, visit)
  expect(list, "table", 1, "foreachi")
  for i = 1, #list do
    local result = visit(i, list[i])
    if result ~= nil then
      return result
    end
  end
end

-- Reading a long string as a number is slow, and these functions would do it for thousands of arguments at once.
local function variadic(name, call)
  return function(...)
    local numbers, count = { ... }, select("#", ...)
    for i = 1, count do
      numbers[i] = tonumber(numbers[i]) or numbers[i]
      expect(numbers[i], "number", i, name)
    end
    return (call(unpack(numbers, 1, count)))
  end
end

local strings = keep(keep({ char = variadic("char", string.char) }, string, "byte len lower reverse sub upper"), host, "find format match")
disable(strings, "string.", "dump gsub rep")

function strings.gmatch(subject, pattern)
  local from = 0
  local function advance(after, ...)
    from = after or from
    return ...
  end
  return function()
    return advance(host.next_match(subject, pattern, from))
  end
end
strings.gfind = strings.gmatch

local maths = keep(copier(math)(), host, "random randomseed")
maths.max, maths.min = variadic("max", math.max), variadic("min", math.min)

local clock = { time = host.time }

-- Always UTC, so that the hub and its agents agree.
function clock.date(format, time)
  format = format or "%c"
  expect(format, "string", 1, "date")
  if #format > MAX_DATE_FORMAT then
    error("bad argument #1 to 'date' (longer than " .. MAX_DATE_FORMAT .. " bytes)", 0)
  end
  return (os.date(string.sub(format, 1, 1) == "!" and format or "!" .. format, time))
end

local loaders = {}
for name, module in next, host.modules do
  loaders[name] = type(module) == "table" and copier(module) or function(_, globals)
    if type(module) == "string" then
      error(module, 0)
    end
    return setfenv(module, globals)(join)
  end
end

-- Room for the names that each call fills in.
for name in ("_G math os package require string table"):gmatch("%S+") do
  base[name] = false
end

local new_base, new_table, new_string, new_math, new_os =
  copier(base), copier(tables), copier(strings), copier(maths), copier(clock)
-- selene: allow(incorrect_standard_library_use)
local string_metatable = getmetatable("")
local loadlib = host.disabled("package.loadlib")

local function new_globals()
  local globals, preload = new_base(), {}
  local loaded = { _G = globals, table = new_table(), string = new_string(), math = new_math(), os = new_os() }
  loaded.package = { loaded = loaded, preload = preload, loadlib = loadlib }
  for name, library in next, loaded do
    globals[name] = library
  end
  string_metatable.__index = loaded.string

  function globals.require(name)
    expect(name, "string", 1, "require")
    if not loaded[name] then
      local module
      if preload[name] then
        module = preload[name](name)
      elseif loaders[name] then
        module = loaders[name](name, globals)
      else
        error("module '" .. name .. "' not found", 0)
      end
      loaded[name] = module or loaded[name] or true
    end
    return loaded[name]
  end
  return globals
end

local function pack(...)
  return { ... }, select("#", ...)
end

-- Returns true, the results and their count; or true and nil if there is no such function; or false and an error.
return function(main, name, arguments, count)
  local ok, results, returned = xpcall(function()
    local globals = new_globals()
    right = nil
    setfenv(main, globals)(join)
    if type(globals[name]) == "function" then
      return pack(globals[name](unpack(arguments, 1, count)))
    end
  end, host.record)
  return ok, results, returned or 0
end
