# A Deployment in two clusters that follows its CPU load, and has at least four replicas in office hours.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: till
spec:
  replicas: 2
  selector:
    matchLabels: {app: till}
  template:
    metadata:
      labels: {app: till}
    spec:
      containers:
        - name: web
          image: nginx:1.29
          resources:
            requests: {cpu: 100m}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata:
  name: till
spec:
  resourceSelectors:
    - {apiVersion: apps/v1, kind: Deployment, name: till}
  placement:
    clusterAffinity:
      clusterNames: [member1, member2]
    replicaScheduling:
      replicaSchedulingType: Divided
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: FederatedHPA
metadata:
  name: till
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: till}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 5   # short, to see it at once; the default is five minutes
---
apiVersion: autoscaling.karmada.io/v1alpha1
kind: CronFederatedHPA
metadata:
  name: till
spec:
  scaleTargetRef: {apiVersion: autoscaling.karmada.io/v1alpha1, kind: FederatedHPA, name: till}
  rules:
    - {name: open, schedule: "30 8 * * MON-FRI", timeZone: Europe/Zurich, targetMinReplicas: 4}
    - {name: close, schedule: "0 18 * * MON-FRI", timeZone: Europe/Zurich, targetMinReplicas: 2}
