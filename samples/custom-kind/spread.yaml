# Divides the pool 3:1 over two clusters. Its ConfigMap goes with it.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: thumbnails
  namespace: default
spec:
  resourceSelectors:
    - apiVersion: example.com/v1
      kind: WorkerPool
      name: thumbnails
  propagateDeps: true
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Divided
      replicaDivisionPreference: Weighted
      weightPreference:
        staticWeightList:
          - targetCluster:
              clusterNames: [member1]
            weight: 3
          - targetCluster:
              clusterNames: [member2]
            weight: 1
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: thumbnails
  namespace: default
data:
  width: "320"
