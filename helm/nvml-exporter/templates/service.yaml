{{- $service := .Values.service }}
{{- if include "nvml.hasService" . -}}
apiVersion: v1
kind: Service
{{ include "nvml.metadata" (list . (pick $service "annotations")) }}
spec:
  {{- /* A sidecar that cannot start leaves the pod unready, though the exporter is well. */}}
  {{- if (include "nvml.engine" . | fromYaml).sidecar }}
  publishNotReadyAddresses: true
  {{- end }}
  {{- range $key, $value := pick $service "type" "clusterIP" "internalTrafficPolicy" }}
  {{- if $value }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
  {{- end }}
  selector: {{- include "nvml.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $service.port }}, targetPort: metrics}
{{- end }}
