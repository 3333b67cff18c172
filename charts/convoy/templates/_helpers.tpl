{{/* A Service's name is a DNS label that starts with a letter; a release's name need not be. */}}
{{- define "convoy.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- $name = ternary $name (printf "convoy-%s" $name) (hasPrefix "convoy" $name) -}}
{{- if gt (len $name) 40 }}{{ fail (printf "the name %s has more than 40 characters; choose a shorter release name" $name) }}{{ end -}}
{{ $name }}
{{- end }}

{{- define "convoy.components" -}}
{{- $name := include "convoy.name" . -}}
{{- $login := .Values.existingHub -}}
{{- .Files.Get "files/components.yaml"
  | replace "${name}" $name
  | replace "${namespace}" .Release.Namespace
  | replace "${domain}" .Values.clusterDomain
  | replace "${etcd-client}" (.Values.etcd.external.secretName | default (printf "%s-etcd-client" $name))
  | replace "${hub-login}" ($login.secretName | default (printf "%s-hub" $name))
  | replace "${hub-login-key}" (ternary "kubeconfig" $login.key (empty $login.secretName)) -}}
{{- end }}

{{/* This and the next take the root and a component's name. */}}
{{- define "convoy.selector" -}}
app.kubernetes.io/name: convoy
app.kubernetes.io/instance: {{ include "convoy.name" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "convoy.metadata" -}}
name: {{ include "convoy.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "convoy.selector" . | nindent 2 }}
  app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{/* The host of each member of the etcd that the chart installs. */}}
{{- define "convoy.etcdHosts" -}}
{{- $name := include "convoy.name" . -}}
{{- range until (int .Values.etcd.replicas) }}
- {{ $name }}-etcd-{{ . }}.{{ $name }}-etcd.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
{{- end }}
{{- end }}
