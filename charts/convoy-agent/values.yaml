# The member's name in the federation. Required.
clusterName: ""
provider: ""
region: ""
zones: []

# What `convoyctl token create --print-register-command` prints. Leave it out if the namespace has the Secret
# karmada-kubeconfig already.
hub:
  address: ""
  token: ""
  caCertHash: ""

# Give it the hub's SafeRemoval and ResourceQuotaEstimate.
featureGates: {}

# An empty tag is the chart's appVersion.
image: {repository: convoy, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
# One leads.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
extraArgs: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
