# Also for the hubs that name no image. An empty tag is the chart's appVersion.
image: {repository: convoy, tag: "", pullPolicy: IfNotPresent}
imagePullSecrets: []
# One leads.
replicas: 2
resources:
  requests: {cpu: 10m, memory: 32Mi}
extraArgs: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
