{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: pgsched-config
  # Without --namespace, the scheduler looks in `pgsched`.
  namespace: {{ include "pgsched.configNamespace" $ | default "pgsched" | quote }}
  labels: {{- include "pgsched.labels" $ | nindent 4 }}
data:
  pgsched.yaml: {{ ternary . (toYaml .) (kindIs "string" .) | quote }}
{{- end }}
