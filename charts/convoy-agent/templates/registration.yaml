{{- with .Values.hub.token }}
{{- $name := include "convoy-agent.name" $ }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "convoy-agent.metadata" $ | nindent 2 }}
stringData:
  token: {{ quote . }}
---
# Trades the token for the agent's certificate. A Job cannot be edited, so other values make a new one, which finds
# the certificate there and does nothing.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-{{ list $.Values $.Chart.Version | toJson | sha256sum | trunc 8 }}
  namespace: {{ quote $.Release.Namespace }}
spec:
  backoffLimit: 3
  template:
    spec:
      {{- include "convoy-agent.pod" $ | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: register
          {{- include "convoy-agent.container" $ | nindent 10 }}
          command: [convoyctl, register, --login-only]
          args:
            - {{ required "set hub.address to HOST:PORT of the hub's API server" $.Values.hub.address | quote }}
            - --discovery-token-ca-cert-hash={{ required "set hub.caCertHash" $.Values.hub.caCertHash }}
            - --namespace={{ $.Release.Namespace }}
            - --cluster-name={{ $.Values.clusterName }}
            - {{ printf "--cluster-provider=%s" $.Values.provider | quote }}
            - {{ printf "--cluster-region=%s" $.Values.region | quote }}
            {{- range $.Values.zones }}
            - {{ printf "--cluster-zones=%s" . | quote }}
            {{- end }}
          env:
            - {name: CONVOY_BOOTSTRAP_TOKEN, valueFrom: {secretKeyRef: {name: {{ $name }}, key: token}}}
{{- end }}
