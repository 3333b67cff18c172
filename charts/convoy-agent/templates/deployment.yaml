apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "convoy-agent.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "convoy-agent.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "convoy-agent.selector" . | fromYaml) .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "convoy-agent.pod" . | nindent 6 }}
      containers:
        - name: agent
          {{- include "convoy-agent.container" . | nindent 10 }}
          command: [convoy, agent]
          args:
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            - --cluster-name={{ required "set clusterName to the member's name in the federation" .Values.clusterName }}
            - --karmada-kubeconfig=/etc/convoy/karmada-kubeconfig
            - --karmada-kubeconfig-namespace={{ .Release.Namespace }}
            {{- range $gate, $enabled := .Values.featureGates }}
            - {{ printf "--feature-gates=%s=%t" $gate $enabled | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 10357}
          livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz/controllers, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          volumeMounts:
            - {name: login, mountPath: /etc/convoy, readOnly: true}
      volumes:
        - {name: login, secret: {secretName: karmada-kubeconfig, defaultMode: 288}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "convoy-agent.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "convoy-agent.selector" . | nindent 6 }}
{{- end }}
