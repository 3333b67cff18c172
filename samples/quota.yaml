# Three cores for the namespace, and a Deployment that takes two. Scale it to 4 to see a refusal.
# The hub needs --feature-gates=FederatedQuotaEnforcement=true.
apiVersion: policy.karmada.io/v1alpha1
kind: FederatedResourceQuota
metadata:
  name: team
spec:
  overall: {cpu: 3, pods: 20}
  staticAssignments:
    - clusterName: member1
      hard: {pods: 10}
    - clusterName: member2
      hard: {pods: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: report
spec:
  replicas: 2
  selector:
    matchLabels: {app: report}
  template:
    metadata:
      labels: {app: report}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          resources:
            requests: {cpu: 1}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: report
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: report}
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Divided
