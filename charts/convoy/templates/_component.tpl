{{/*
A component's workload, Service and disruption budget. It takes root, component, values and args, and may take kind,
and more for the workload and the pod, and mounts, volumes and sidecars.
*/}}
{{- define "convoy.component" -}}
{{- $root := .root }}
{{- $values := .values }}
{{- $id := list $root .component }}
{{- $all := include "convoy.components" $root | fromYaml }}
{{- $fixed := get $all .component }}
{{- $selector := include "convoy.selector" $id | fromYaml }}
{{- $image := $values.image | default $root.Values.hub.image }}

{{- $container := mergeOverwrite $all.base.container $fixed.container (pick $values "resources") }}
{{- $_ := set $container "name" .component }}
{{- $_ = set $container "image" (printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion)) }}
{{- $_ = set $container "imagePullPolicy" $image.pullPolicy }}
{{- $_ = set $container "args" (concat $container.args .args ($values.extraArgs | default list)) }}
{{- with .mounts }}{{ $_ = set $container "volumeMounts" (concat $container.volumeMounts .) }}{{ end }}

{{- $pod := mergeOverwrite $all.base.pod $fixed.pod (.pod | default dict) (pick $values "nodeSelector" "tolerations" "affinity" "priorityClassName") }}
{{- $_ = set $pod "containers" (prepend (.sidecars | default list) $container) }}
{{- with .volumes }}{{ $_ = set $pod "volumes" (concat $pod.volumes .) }}{{ end }}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" $selector) }}
{{- $_ = set $pod "topologySpreadConstraints" (list $spread) }}
{{- range $root.Values.imagePullSecrets }}
{{- $_ = set $pod "imagePullSecrets" (append ($pod.imagePullSecrets | default list) (dict "name" .)) }}
{{- end }}
{{- $meta := dict "labels" (mergeOverwrite (deepCopy ($values.podLabels | default dict)) $selector) }}
{{- with $values.podAnnotations }}{{ $_ = set $meta "annotations" . }}{{ end }}
{{- $own := dict "selector" (dict "matchLabels" $selector) "template" (dict "metadata" $meta "spec" $pod) }}
---
apiVersion: apps/v1
kind: {{ .kind | default "Deployment" }}
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
spec:
  {{- mergeOverwrite $fixed.workload (pick $values "replicas") (.workload | default dict) $own | toYaml | nindent 2 }}
{{- with $fixed.service }}
{{- $given := $values.service | default dict }}
{{- with $given.nodePort }}{{ $_ = set (first $fixed.service.ports) "nodePort" . }}{{ end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
  {{- with $given.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- mergeOverwrite . (pick $given "type" "loadBalancerClass") (dict "selector" $selector) | toYaml | nindent 2 }}
{{- end }}
{{- if or $values.disruptionBudget (gt (int $values.replicas) 1) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "convoy.metadata" $id | nindent 2 }}
spec:
  {{- $values.disruptionBudget | default (dict "maxUnavailable" 1) | toYaml | nindent 2 }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
{{- end }}
{{- end }}
