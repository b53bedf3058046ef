{{/* Takes the root and a kind of the Prometheus Operator's. */}}
{{- define "nvml.hasCRD" -}}
{{- $root := first . }}
{{- $version := $root.Values.serviceMonitor.apiVersion }}
{{- if $root.Capabilities.APIVersions.Has (print $version "/" (last .)) }}true{{ end }}
{{- end }}

{{- define "nvml.hasService" -}}
{{ if and .Values.service.enable (dig "enabled" true .Values.service) }}true{{ end }}
{{- end }}

{{/* One kind at most, since two would count every GPU twice. */}}
{{- define "nvml.monitorKind" -}}
{{- if .Values.podMonitor.enabled }}PodMonitor
{{- else if .Values.serviceMonitor.enabled }}{{ include "nvml.hasService" . | empty | ternary "PodMonitor" "ServiceMonitor" }}
{{- end }}
{{- end }}

{{- define "nvml.endpoint" -}}
{{- $monitor := .Values.serviceMonitor }}
{{- $tls := .Values.tlsServerConfig -}}
port: metrics
path: /metrics
scheme: {{ or $tls.enabled $monitor.tlsConfig | empty | ternary "http" "https" }}
honorLabels: {{ $monitor.honorLabels }}
{{- range $key, $value := pick $monitor "interval" "scrapeTimeout" "relabelings" "metricRelabelings" "tlsConfig" "basicAuth" }}
  {{- if $value }}{{ dict $key $value | toYaml | nindent 0 }}{{ end }}
{{- end }}

{{- if and $tls.enabled (not $monitor.tlsConfig) }}
{{- $secret := include "nvml.tlsSecret" . }}
tlsConfig:
  {{- if include "nvml.generatesCertificate" . }}
  serverName: {{ include "nvml.serverName" . }}
  ca: {secret: {name: {{ $secret }}, key: {{ quote $tls.caFilename }}}}
  {{- if and (include "nvml.verifiesClients" .) (not $tls.ca) }}
  cert: {secret: {name: {{ $secret }}, key: client.crt}}
  keySecret: {name: {{ $secret }}, key: client.key}
  {{- end }}
  {{- else }}
  {{- /* Pods are scraped by address, and the name in this certificate is unknown. NOTES says so. */}}
  insecureSkipVerify: true
  {{- end }}
{{- end }}

{{- if and (include "nvml.scrapeUser" .) (not $monitor.basicAuth) }}
basicAuth:
  username: {name: {{ include "nvml.fullname" . }}-web, key: username}
  password: {name: {{ include "nvml.fullname" . }}-web, key: password}
{{- end }}
{{- end }}
