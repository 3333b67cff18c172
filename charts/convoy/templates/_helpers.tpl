{{/* A Service's name is a DNS label that starts with a letter; a release's name need not be. */}}
{{- define "convoy.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if hasPrefix "convoy" $name }}{{ $name }}{{ else }}convoy-{{ $name }}{{ end -}}
{{- end }}

{{- define "convoy.selector" -}}
app.kubernetes.io/name: convoy
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: hub
{{- end }}

{{- define "convoy.metadata" -}}
name: {{ include "convoy.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "convoy.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
  helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end }}
