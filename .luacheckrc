-- The bundled scripts run in Convoy's sandbox, which lacks much of Lua 5.1's library.
std = "lua51"
max_line_length = 120
not_globals = {
  "collectgarbage", "coroutine", "debug", "dofile", "getfenv", "getmetatable", "io", "load", "loadfile", "loadstring",
  "module", "newproxy", "rawequal", "rawget", "rawset", "setfenv", "setmetatable",
  "string.dump", "string.gsub", "string.rep",
  -- A status that reads the clock would be written on every pass.
  "os",
}

files["pkg/bundled/lua/kinds"].globals = {
  "AggregateStatus", "GetComponents", "GetDependencies", "GetReplicas", "InterpretHealth", "ReflectStatus", "Retain",
  "ReviseReplica",
}
