# Eight workers, configured by the ConfigMap in spread.yaml.
apiVersion: example.com/v1
kind: WorkerPool
metadata:
  name: thumbnails
  namespace: default
spec:
  size: 8
  cpu: 100m
  settings: thumbnails
