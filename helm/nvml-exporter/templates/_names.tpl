{{- define "nvml.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nvml.fullname" -}}
{{- $name := include "nvml.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (print .Release.Name "-" $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "nvml.namespace" -}}
{{ .Values.namespaceOverride | default .Release.Namespace }}
{{- end }}

{{- define "nvml.serviceAccount" -}}
{{- $account := .Values.serviceAccount }}
{{- $account.name | default ($account.create | ternary (include "nvml.fullname" .) "default") }}
{{- end }}

{{- define "nvml.selector" -}}
app.kubernetes.io/name: {{ include "nvml.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nvml.labels" -}}
{{ include "nvml.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{/* Takes the root, and what the resource's metadata has that differs from the usual. */}}
{{- define "nvml.metadata" -}}
{{- $root := first . }}
{{- $usual := dict "name" (include "nvml.fullname" $root) "namespace" (include "nvml.namespace" $root) }}
{{- $_ := set $usual "labels" (include "nvml.labels" $root | fromYaml) }}
{{- range $key, $value := last . }}
  {{- if $value }}{{ $_ = mergeOverwrite $usual (dict $key $value) }}{{ end }}
{{- end -}}
metadata: {{- toYaml $usual | nindent 2 }}
{{- end }}

{{- define "nvml.image" -}}
{{- $image := .Values.image }}
{{- if regexMatch "(^|/)nvidia/(k8s/)?dcgm-exporter$" $image.repository }}
  {{- fail (printf "image.repository is %s, which is NVIDIA's program: set it and image.tag to your build of nvml-exporter" $image.repository) }}
{{- end }}
{{- if $image.digest }}
  {{- print $image.repository "@" $image.digest }}
{{- else }}
  {{- print $image.repository ":" ($image.tag | default .Chart.AppVersion | toString) }}
{{- end }}
{{- end }}
