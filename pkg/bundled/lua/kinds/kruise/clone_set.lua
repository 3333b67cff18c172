local get = require("convoy.fields").get

function GetReplicas(object)
  return get(object, "spec.replicas") or 1
end
