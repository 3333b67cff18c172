apiVersion: v1
kind: Service
metadata:
  {{- include "convoy.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "convoy.selector" . | nindent 4 }}
  ports:
    - name: https
      port: {{ .Values.service.port }}
      targetPort: https
    - name: metrics
      port: 8080
      targetPort: metrics
