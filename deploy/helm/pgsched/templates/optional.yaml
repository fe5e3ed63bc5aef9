{{- if .Values.userIdentityPolicy }}
{{ .Files.Get "files/user-identity-policy.yaml" }}
{{- end }}
{{- if .Values.volcanoCrds }}
{{- range $path, $_ := .Files.Glob "files/volcano-crds/*.yaml" }}
{{- /* Deleting a CRD would delete every object of its kind. */}}
{{- $keep := dict "metadata" (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
---
{{ merge $keep ($.Files.Get $path | fromYaml) | toYaml }}
{{- end }}
{{- end }}
