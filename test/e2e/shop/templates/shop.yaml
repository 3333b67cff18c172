apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers: [{name: web, image: {{ quote .Values.image }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: store
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      containers: [{name: store, image: "store:1"}]
---
apiVersion: shop.example.test/v1
kind: Shelf
metadata:
  name: front
---
apiVersion: batch/v1
kind: Job
metadata:
  name: warm-{{ .Values.image | replace ":" "-" }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: "warm:1"}]
