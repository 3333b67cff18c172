apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "convoy.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "convoy.selector" . | nindent 6 }}
