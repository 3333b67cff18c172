{{- $values := .Values.hub }}
{{- $args := list }}
{{- range $gate, $enabled := $values.featureGates }}
{{- $args = append $args (printf "--feature-gates=%s=%t" $gate $enabled) }}
{{- end }}
{{- with $values.controllers }}
{{- $args = append $args (printf "--controllers=%s" (join "," .)) }}
{{- end }}
{{- include "convoy.component" (dict "root" . "component" "hub" "values" $values "args" $args) }}
