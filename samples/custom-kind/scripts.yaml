# What a WorkerPool means.
apiVersion: config.karmada.io/v1alpha1
kind: ResourceInterpreterCustomization
metadata:
  name: workerpool
spec:
  target:
    apiVersion: example.com/v1
    kind: WorkerPool
  customizations:
    replicaResource:
      luaScript: |
        function GetReplicas(pool)
          return pool.spec.size, {resourceRequest = {cpu = pool.spec.cpu}}
        end
    replicaRevision:
      luaScript: |
        function ReviseReplica(pool, replicas)
          pool.spec.size = replicas
          return pool
        end
    retention:
      luaScript: |
        function Retain(desired, observed)
          desired.spec.paused = observed.spec.paused
          return desired
        end
    healthInterpretation:
      luaScript: |
        function InterpretHealth(pool)
          return pool.status ~= nil and (pool.status.ready or 0) >= pool.spec.size
        end
    statusAggregation:
      luaScript: |
        function AggregateStatus(pool, items)
          local ready = 0
          for _, item in ipairs(items or {}) do
            if item.status ~= nil and item.health ~= "Unknown" then
              ready = ready + (item.status.ready or 0)
            end
          end
          pool.status = {ready = ready}
          return pool
        end
    dependencyInterpretation:
      luaScript: |
        function GetDependencies(pool)
          if pool.spec.settings == nil then
            return {}
          end
          return {{apiVersion = "v1", kind = "ConfigMap", name = pool.spec.settings}}
        end
