{{- with include "nvml.countersConfigMap" . -}}
apiVersion: v1
kind: ConfigMap
{{ include "nvml.metadata" (list $ (dict "name" .)) }}
data: {{- dict "metrics" ($.Values.customMetrics | default ($.Files.Get "default-counters.csv")) | toYaml | nindent 2 }}
{{- end }}
