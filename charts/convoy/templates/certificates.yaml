{{- if not .Values.existingHub.secretName }}
{{- $values := .Values.certificates }}
{{- $id := list . "certificates" }}
{{- $account := printf "%s-certificates" (include "convoy.name" .) }}
{{- $args := list (printf "--validity=%s" $values.validity) }}
{{- range .Values.apiServer.certSANs }}{{ $args = append $args (printf "--api-server-host=%s" .) }}{{ end }}
{{- range .Values.etcd.certSANs }}{{ $args = append $args (printf "--etcd-host=%s" .) }}{{ end }}
{{- if .Values.etcd.external.endpoints }}{{ $args = append $args "--external-etcd" }}{{ end }}
{{- with $values.authoritySecret }}{{ $args = append $args (printf "--authority-secret=%s" .) }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, update]
    resourceNames: {{ (include "convoy.components" . | fromYaml).certificates.secrets | toJson }}
  {{- with $values.authoritySecret }}
  - {apiGroups: [""], resources: [secrets], verbs: [get], resourceNames: [{{ quote . }}]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- include "convoy.component" (dict "root" . "component" "certificates" "values" $values "args" $args) }}
{{- end }}
