apiVersion: v1
kind: Service
metadata:
  name: api
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1.{{ .Release.Namespace }}.example.test
  labels: {shop: {{ .Release.Namespace }}}
spec:
  group: {{ .Release.Namespace }}.example.test
  version: v1
  groupPriorityMinimum: 100
  versionPriority: 100
  insecureSkipTLSVerify: true
  service: {namespace: {{ .Release.Namespace }}, name: api, port: {{ .Values.apiPort }}}
---
# Nothing serves these, so they refuse whatever they match.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ .Release.Namespace }}
  labels: {shop: {{ .Release.Namespace }}}
webhooks:
{{- range .Values.checked }}
  - name: {{ . }}.shop.example.test
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [{{ . }}]}]
    objectSelector:
      matchLabels: {checked-by: {{ $.Release.Namespace }}}
    clientConfig:
      service: {namespace: {{ $.Release.Namespace }}, name: absent}
    admissionReviewVersions: [v1]
    sideEffects: None
{{- end }}
