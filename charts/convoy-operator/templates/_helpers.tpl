{{- define "convoy-operator.name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Chart.Name .Release.Name) (hasPrefix "convoy" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "convoy-operator.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "convoy-operator.metadata" -}}
name: {{ include "convoy-operator.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "convoy-operator.selector" . | nindent 2 }}
{{- end }}

{{- define "convoy-operator.pod" -}}
serviceAccountName: {{ include "convoy-operator.name" . }}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
imagePullSecrets: [{{ range .Values.imagePullSecrets }}{name: {{ quote . }}}, {{ end }}]
{{ pick .Values "nodeSelector" "tolerations" "affinity" "priorityClassName" | toYaml }}
{{- end }}

{{- define "convoy-operator.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}
