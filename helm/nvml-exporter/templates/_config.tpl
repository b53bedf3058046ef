{{/*
The exporter's YAML file, or nothing if the values give none. It comes in three ways: a ConfigMap of
the user's, dcgm-exporter 4.8.4's `config` with its text in `data`, or 4.9's `config` as a map.

  configMap, key, path   Where it is, and where the container finds it.
  text                   Its content, if the chart makes the ConfigMap.
  subPath                Whether it is mounted alone, and not with its directory.
  decides                Whether it chooses the address and the owners, as under 4.9's chart. The
                         chart then leaves out those variables, because they would beat the file.
  webConfig              The web config that the text names.
  settings               What it says, if it decides and the chart can read it.
*/}}
{{- define "nvml.configFile" -}}
{{- $config := .Values.config | default dict }}
{{- $source := .Values.configMap | default dict }}
{{- $key := $source.key | default "config.yaml" }}
{{- $file := dict "configMap" (print (include "nvml.fullname" .) "-config") "key" $key }}
{{- $_ := set $file "path" (print "/etc/dcgm-exporter/chart/config/" $key) }}
{{- $textForm := pick $config "enabled" "create" "name" "key" "mountPath" "data" }}

{{- if $source.existingName }}
  {{- merge (dict "configMap" $source.existingName "decides" true) $file | toJson }}

{{- else if $textForm }}
  {{- with without (keys $config) "enabled" "create" "name" "key" "mountPath" "data" }}
    {{- fail (printf "config mixes dcgm-exporter 4.8's keys (%s) with 4.9's (%s): keep one kind" (keys $textForm | sortAlpha | join ", ") (sortAlpha . | join ", ")) }}
  {{- end }}
  {{- $create := dig "create" true $config }}
  {{- if and $config.enabled (not $create) (not $config.name) }}
    {{- fail "config.create is false, so config.name must name your ConfigMap" }}
  {{- end }}
  {{- if and $config.enabled (or $config.data (not $create)) }}
    {{- $_ = set $file "configMap" ($config.name | default $file.configMap) }}
    {{- $_ = set $file "key" ($config.key | default $key) }}
    {{- $_ = set $file "path" ($config.mountPath | default "/etc/dcgm-exporter/config.yaml" | clean) }}
    {{- $_ = set $file "subPath" true }}
    {{- if $create }}
      {{- $_ = set $file "text" $config.data }}
      {{- $settings := fromYaml $config.data }}
      {{- if and (eq (toString $settings.version) "2") (or $settings.collections (kindIs "map" $settings.metrics)) }}
        {{- fail "config.data has the version 2 keys of dcgm-exporter 4.8.4, which 4.9 replaced: write it as version 1, or with 4.9's keys" }}
      {{- end }}
      {{- $_ = set $file "webConfig" ($settings.server).web_config_file }}
      {{- if and $file.webConfig (include "nvml.hasWebConfig" .) }}
        {{- fail "the web_config_file of config.data would be replaced by tlsServerConfig, basicAuth or rateLimit: keep it or them" }}
      {{- end }}
      {{- if $settings.outputs }}{{ $_ = merge $file (dict "decides" true "settings" $settings) }}{{ end }}
    {{- end }}
    {{- toJson $file }}
  {{- end }}

{{- else if $config }}
  {{- $text := include "nvml.completeConfig" . }}
  {{- merge (dict "text" (print $text "\n") "decides" true "settings" (fromYaml $text)) $file | toJson }}
{{- end }}
{{- end }}

{{- define "nvml.is49" -}}
{{ if eq (toString .Values.compat) "4.9" }}true{{ end }}
{{- end }}

{{- define "nvml.chartCounters" -}}
/etc/dcgm-exporter/chart/metrics/default-counters.csv
{{- end }}

{{/* A 4.9 values file gives only what differs from its chart's `config`, so the rest is added here. */}}
{{- define "nvml.completeConfig" -}}
{{- $config := set (deepCopy .Values.config) "version" 2 }}
{{- $counters := include "nvml.chartCounters" . }}

{{- if not $config.metrics }}
  {{- $enrichment := dict "kubernetes" "auto" "container" false "dra" false "hpc_jobs" false }}
  {{- $_ := set $config "metrics" (list (dict "name" "default" "file" $counters "every" "30s" "enrichment" $enrichment)) }}
{{- end }}
{{- if and .Values.customMetrics (not (has (first $config.metrics).file (list $counters "../metrics/default-counters.csv" "/etc/dcgm-exporter/default-counters.csv"))) }}
  {{- fail (printf "customMetrics would not be read: remove it, or set config.metrics[0].file to %s" $counters) }}
{{- end }}

{{- /* An output that is null only removes the default one. */}}
{{- $outputs := dict }}
{{- range $name, $output := $config.outputs }}
  {{- if $output }}{{ $_ := set $outputs $name $output }}{{ end }}
{{- end }}
{{- $outputs = $outputs | default (dict "prometheus" dict) }}
{{- range $outputs }}
  {{- $_ := merge . (dict "type" "prometheus" "schema" "dcgm/v1" "listen" (print ":" (int $.Values.service.port))) }}
{{- end }}
{{- $_ := set $config "outputs" $outputs }}

{{- /* The chart's web config is passed in a variable, which would beat the file's own. */}}
{{- if and (include "nvml.hasWebConfig" .) ($config.server).web_config_file }}
  {{- if not (has $config.server.web_config_file (list "/etc/dcgm-exporter/chart/web-config/web-config.yaml" "../web-config/web-config.yaml")) }}
    {{- fail "config.server.web_config_file would be replaced by tlsServerConfig, basicAuth or rateLimit: keep it or them" }}
  {{- end }}
  {{- $_ = set $config.server "web_config_file" "/etc/nvml-exporter-web/web-config.yaml" }}
{{- end }}
{{- toYaml $config }}
{{- end }}

{{/*
What a file that decides asks for, under the keys of nvml.asked. An enrichment that is left out is
`auto`. A file that the chart cannot read may need the kubelet, and may have a web config.
*/}}
{{- define "nvml.askedByFile" -}}
{{- $file := include "nvml.configFile" . | fromYaml }}
{{- if $file.settings }}
  {{- $sources := $file.settings.sources | default dict }}
  {{- $enrichment := ($file.settings.metrics | default (list dict) | first).enrichment | default dict }}
  {{- $mode := dict }}
  {{- range list "kubernetes" "container" "dra" "hpc_jobs" }}
    {{- $_ := set $mode . (get $enrichment . | toString | lower) }}
  {{- end }}
  {{- $jobs := ($sources.hpc_jobs).mapping_dir }}
  {{- dict
    "address" ((values $file.settings.outputs | first).listen | default ":9400")
    "webConfig" ($file.settings.server).web_config_file
    "engine" ($sources.dcgm).hostengine
    "kubelet" (ne $mode.kubernetes "false")
    "kubeletSocket" ($sources.kubernetes).pod_resources_socket
    "podLabels" (($sources.kubernetes).pod_labels).enabled
    "podUID" ($sources.kubernetes).pod_uid
    "dra" (and (ne $mode.dra "false") (kindIs "map" $sources.dra))
    "runtimeSocket" (and (eq $mode.container "true") (($sources.container).runtime_socket | default "/var/run/docker.sock" | trimPrefix "unix://"))
    "jobs" (and (ne $mode.hpc_jobs "false") (or $jobs (and (eq $mode.hpc_jobs "true") "/var/lib/dcgm-exporter/job-mapping")))
    | toYaml }}
{{- else if $file.decides }}
  {{- dict "kubelet" true "webConfig" "?" | toYaml }}
{{- else }}
  {{- dict "webConfig" $file.webConfig | toYaml }}
{{- end }}
{{- end }}
