{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $name := print (include "nvml.fullname" $) "-" (base $path | trimSuffix ".json" | kebabcase) }}
---
apiVersion: v1
kind: ConfigMap
{{ include "nvml.metadata" (list $ (set (omit $.Values.dashboards "enabled") "name" $name)) }}
{{- /* Grafana's sidecar puts every chart's files in one directory, so the key is a long one. */}}
data: {{- dict (print $name ".json") ($.Files.Get $path) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
