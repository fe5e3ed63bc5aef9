apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "pgsched.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # While the database is down no replica is ready, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "pgsched.selector" . | nindent 6 }}
{{- if not (or .Values.priorityClassName .Values.shadow) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "pgsched.clusterName" . }}
  labels: {{- include "pgsched.labels" . | nindent 4 }}
value: 1000000000
description: For pgsched and its database, so that the pods it schedules cannot displace it.
{{- end }}
