{{- define "pgsched.name" -}}
{{ if contains "pgsched" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-pgsched{{ end }}
{{- end }}

{{/* For objects outside the release's namespace, which releases of one name must not share. */}}
{{- define "pgsched.clusterName" -}}
{{- $name := include "pgsched.name" . -}}
{{ if eq $name .Release.Namespace }}{{ $name }}{{ else }}{{ .Release.Namespace }}.{{ $name }}{{ end }}
{{- end }}

{{- define "pgsched.selector" -}}
app.kubernetes.io/name: pgsched
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "pgsched.labels" -}}
{{ include "pgsched.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/*
The value of --namespace, if any. Giving it lets Volcano's and YuniKorn's pods start without their quotas,
so under their names only the user may.
*/}}
{{- define "pgsched.configNamespace" -}}
{{- if .Values.configNamespace -}}
{{ .Values.configNamespace }}
{{- else if not (or (has "volcano" .Values.schedulerNames) (has "yunikorn" .Values.schedulerNames)) -}}
{{ .Release.Namespace }}
{{- end -}}
{{- end }}

{{/* Given the context, a value's name and a scheduler name: not empty if the value is true, or is unset under that name. */}}
{{- define "pgsched.grants" -}}
{{- $values := (first .).Values -}}
{{- $chosen := get $values (index . 1) -}}
{{- if ternary $chosen (has (last .) $values.schedulerNames) (kindIs "bool" $chosen) }}true{{ end -}}
{{- end }}

{{/* Those that the admission policy leaves alone, with commas. */}}
{{- define "pgsched.excludedNamespaces" -}}
{{- $policy := .Values.admissionPolicy -}}
{{ concat (list "kube-system" .Release.Namespace $policy.databaseNamespace) $policy.excludedNamespaces | uniq | join "," }}
{{- end }}
