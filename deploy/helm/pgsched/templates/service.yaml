apiVersion: v1
kind: Service
metadata:
  name: {{ include "pgsched.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  selector: {{- include "pgsched.selector" . | nindent 4 }}
  ports:
    {{- if or .Values.dashboard.expose .Values.commands.portForward }}
    - {name: dashboard, port: 9080, targetPort: dashboard, appProtocol: {{ if .Values.dashboard.tlsSecret }}https{{ else }}http{{ end }}}
    {{- end }}
    - {name: metrics, port: 9081, targetPort: metrics}
