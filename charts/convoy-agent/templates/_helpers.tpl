{{- define "convoy-agent.name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Chart.Name .Release.Name) (hasPrefix "convoy" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "convoy-agent.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "convoy-agent.metadata" -}}
name: {{ include "convoy-agent.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "convoy-agent.selector" . | nindent 2 }}
{{- end }}

{{- define "convoy-agent.pod" -}}
serviceAccountName: {{ include "convoy-agent.name" . }}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
imagePullSecrets: [{{ range .Values.imagePullSecrets }}{name: {{ quote . }}}, {{ end }}]
{{ pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" | toYaml }}
{{- end }}

{{- define "convoy-agent.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
