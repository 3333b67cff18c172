image:
  # No image is published: build one whose PATH has `convoy`, and name it here.
  repository: convoy
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# A Secret in the release's namespace, with a kubeconfig that has all rights on the hub.
kubeconfig:
  secretName: convoy-hub-kubeconfig
  key: kubeconfig

# While no replica answers, no namespace on the hub can finish deleting. Keep at least two.
replicas: 2

# The hub's API server calls <service>.<namespace>.svc.<clusterDomain> on this port.
clusterDomain: cluster.local
service:
  port: 443

# For example {Failover: true}.
featureGates: {}
# For example ["*", "-namespace"]. Empty leaves the default.
controllers: []
# These come last, and so override the flags that the chart sets.
extraArgs: []

resources:
  requests:
    cpu: 100m
    memory: 128Mi

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
