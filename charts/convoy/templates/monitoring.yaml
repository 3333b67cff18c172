{{- $values := .Values.monitoring }}
{{- $metadata := include "convoy.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := merge $metadata.labels $values.labels }}
{{- if $values.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ toJson $metadata }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: convoy
      app.kubernetes.io/instance: {{ include "convoy.name" . }}
  endpoints:
    - port: metrics
{{- end }}
{{- if $values.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ toJson $metadata }}
spec: {{ .Files.Get "files/alerts.yaml" | fromYaml | toJson }}
{{- end }}
{{- if $values.dashboard }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  convoy.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
