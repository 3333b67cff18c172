apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "convoy-operator.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "convoy-operator.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "convoy-operator.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "convoy-operator.pod" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "convoy-operator.container" . | nindent 10 }}
          command: [convoy, operator]
          args:
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            - {{ printf "--image-repository=%s" .Values.image.repository | quote }}
            - {{ printf "--image-tag=%s" (.Values.image.tag | default .Chart.AppVersion) | quote }}
            {{- range .Values.imagePullSecrets }}
            - {{ printf "--image-pull-secrets=%s" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 10357}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz/controllers, port: health}, periodSeconds: 5, timeoutSeconds: 5}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "convoy-operator.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "convoy-operator.selector" . | nindent 6 }}
{{- end }}
