{{- if and (has "default-scheduler" .Values.schedulerNames) (not .Values.shadow) }}
{{- fail "schedulerNames must not include default-scheduler: pgsched and its database need another scheduler to place them" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pgsched.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "pgsched.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "pgsched.labels" . | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      schedulerName: default-scheduler
      serviceAccountName: {{ include "pgsched.name" . }}
      {{- if or .Values.priorityClassName (not .Values.shadow) }}
      priorityClassName: {{ .Values.priorityClassName | default (include "pgsched.clusterName" .) | quote }}
      {{- end }}
      # A Service's variables would start with PGSCHED_, like the options.
      enableServiceLinks: false
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      tolerations: {{- toYaml .Values.tolerations | nindent 8 }}
      affinity:
        podAntiAffinity:
          # Not required, so that a cluster of one or two nodes can still install and upgrade it.
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- range $key, $weight := dict "kubernetes.io/hostname" 100 "topology.kubernetes.io/zone" 50 }}
            - weight: {{ $weight }}
              podAffinityTerm:
                topologyKey: {{ $key }}
                labelSelector:
                  matchLabels: {{- include "pgsched.selector" $ | nindent 20 }}
            {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: pgsched
          image: {{ required "set `image` to the one that you built from deploy/Dockerfile" .Values.image | quote }}
          args:
            - run
            - --probe-listen=:9081
            {{- range .Values.schedulerNames }}
            - --scheduler-name={{ . }}
            {{- end }}
            {{- with include "pgsched.configNamespace" . }}
            - --namespace={{ . }}
            {{- end }}
            {{- if .Values.admissionPolicy.enabled }}
            - --trust-users-outside={{ include "pgsched.excludedNamespaces" . }}
            {{- end }}
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
            {{- if .Values.dashboard.expose }}
            - --listen=:9080
            {{- end }}
            {{- if or .Values.dashboard.expose .Values.commands.portForward }}
            - --auth=token
            {{- end }}
            {{- if .Values.publicQueueMetrics }}
            - --public-queue-metrics
            {{- end }}
            {{- if .Values.dashboard.tlsSecret }}
            - --tls-cert=/etc/pgsched/dashboard/tls.crt
            - --tls-key=/etc/pgsched/dashboard/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: PGSCHED_DATABASE_URL
              # Unlike a variable, a mounted Secret follows a rotated password.
              value: file:/etc/pgsched/database-url/url
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: dashboard, containerPort: 9080}
            - {name: metrics, containerPort: 9081}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          # This stays well through an outage of the database or the API server, which no restart would cure.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- $secrets := dict "database" .Values.database.tlsSecret "dashboard" .Values.dashboard.tlsSecret }}
          volumeMounts:
            - {name: database-url, mountPath: /etc/pgsched/database-url, readOnly: true}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/pgsched/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: database-url
          secret:
            secretName: {{ quote .Values.database.secret }}
            items: [{key: {{ quote .Values.database.key }}, path: url}]
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret: {secretName: {{ quote $secret }}}
        {{- end }}
        {{- end }}
