apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "convoy.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "convoy.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "convoy.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # It talks to the hub and the members, never to the cluster that hosts it.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: hub
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [convoy, hub]
          args:
            - --kubeconfig=/etc/convoy/{{ .Values.kubeconfig.key }}
            - --bind-address=0.0.0.0
            - --secure-port=8443
            - --advertise-host={{ include "convoy.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
            - --advertise-port={{ .Values.service.port }}
            - --metrics-bind-address=0.0.0.0:8080
            - --health-probe-bind-address=0.0.0.0:10357
            {{- with .Values.featureGates }}
            {{- $gates := list }}
            {{- range $gate, $enabled := . }}
            {{- $gates = append $gates (printf "%s=%t" $gate $enabled) }}
            {{- end }}
            - {{ printf "--feature-gates=%s" (join "," $gates) | quote }}
            {{- end }}
            {{- with .Values.controllers }}
            - {{ printf "--controllers=%s" (join "," .) | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          ports:
            - name: https
              containerPort: 8443
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 10357
          livenessProbe:
            httpGet:
              path: /healthz
              port: health
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: health
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: kubeconfig
              mountPath: /etc/convoy
              readOnly: true
      volumes:
        - name: kubeconfig
          secret:
            secretName: {{ .Values.kubeconfig.secretName | quote }}
            defaultMode: 0440
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "convoy.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . | quote }}
        {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
