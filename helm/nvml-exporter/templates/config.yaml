{{- $file := include "nvml.configFile" . | fromYaml }}
{{- if $file.text -}}
apiVersion: v1
kind: ConfigMap
{{ include "nvml.metadata" (list . (dict "name" $file.configMap)) }}
data: {{- dict $file.key $file.text | toYaml | nindent 2 }}
{{- end }}
