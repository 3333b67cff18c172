{{- range $name, $hook := dict "migrate" "pre-install,pre-upgrade" "smoke" "test" }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/hook: {{ quote $hook }}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: task, image: {{ quote $.Values.image }}}]
{{- end }}
