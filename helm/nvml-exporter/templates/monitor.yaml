{{- $kind := include "nvml.monitorKind" . }}
{{- if and $kind (include "nvml.hasCRD" (list . $kind)) -}}
apiVersion: {{ .Values.serviceMonitor.apiVersion }}
kind: {{ $kind }}
{{ include "nvml.metadata" (list . (dict "labels" .Values.serviceMonitor.additionalLabels)) }}
spec:
  selector:
    matchLabels: {{- include "nvml.selector" . | nindent 6 }}
  {{ eq $kind "PodMonitor" | ternary "podMetricsEndpoints" "endpoints" }}:
    - {{ include "nvml.endpoint" . | indent 6 | trim }}
{{- end }}
