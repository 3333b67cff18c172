# A Service whose pods run in member1, and which can be called in member2 too.
# The hub needs --feature-gates=MultiClusterService=true.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stock
spec:
  replicas: 2
  selector:
    matchLabels: {app: stock}
  template:
    metadata:
      labels: {app: stock}
    spec:
      containers:
        - name: web
          image: nginx:1.29
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: stock
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: stock}
  placement:
    clusterAffinity:
      clusterNames: [member1]
---
apiVersion: v1
kind: Service
metadata:
  name: stock
spec:
  selector: {app: stock}
  ports:
    - port: 80
---
apiVersion: networking.karmada.io/v1alpha1
kind: MultiClusterService
metadata:
  name: stock
spec:
  types: [CrossCluster]
  providerClusters:
    - name: member1
  consumerClusters:
    - name: member2
