local fields = {}

function fields.get(value, path)
  for key in string.gmatch(path, "[^.]+") do
    if type(value) ~= "table" then return nil end
    value = value[key]
  end
  return value
end

return fields
