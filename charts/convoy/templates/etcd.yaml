{{- if not (or .Values.existingHub.secretName .Values.etcd.external.endpoints) }}
{{- $values := .Values.etcd }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-etcd" (include "convoy.name" .)) }}
{{- if and .spec.replicas (ne (int .spec.replicas) (int $values.replicas)) }}
{{- fail (printf "etcd has %d members, which cannot be changed; set etcd.replicas back" (int .spec.replicas)) }}
{{- end }}
{{- end }}
{{- $peers := list }}
{{- range include "convoy.etcdHosts" . | fromYamlArray }}
{{- $peers = append $peers (printf "%s=https://%s:2380" (first (splitList "." .)) .) }}
{{- end }}
{{- $etcd := dict "root" . "component" "etcd" "kind" "StatefulSet" "values" $values "args" (list (printf "--initial-cluster=%s" (join "," $peers))) }}
{{- $type := $values.storage.type }}
{{- $storage := get $values.storage $type }}
{{- if eq $type "volumeClaim" }}
{{- $_ := set $etcd "workload" (dict "volumeClaimTemplates" (list (dict "metadata" (dict "name" "data") "spec" $storage))) }}
{{- else }}
{{- $_ := set $etcd "volumes" (list (dict "name" "data" $type $storage)) }}
{{- end }}
{{- /* A kubelet makes a host directory for root, and leaves it so. */}}
{{- if eq $type "hostPath" }}
{{- $_ := set $etcd "pod" (dict "securityContext" (dict "runAsNonRoot" false "runAsUser" 0)) }}
{{- end }}
{{- include "convoy.component" $etcd }}
{{- end }}
