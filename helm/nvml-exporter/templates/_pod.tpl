{{- define "nvml.securityContext" -}}
{{- $context := .Values.securityContext | default dict | deepCopy }}
{{- /* A mount gives the device's file, but the runtime lets only a privileged container open it. */}}
{{- if eq (include "nvml.kernelLog" .) "/dev/kmsg" }}
  {{- if not (dig "privileged" true $context) }}
    {{- fail "kernelLog: /dev/kmsg needs a privileged container, and securityContext.privileged is false. Remove that, or name a log file in kernelLog.path" }}
  {{- end }}
  {{- $_ := set $context "privileged" true }}
{{- end }}
{{- if not (or (hasKey $context "runAsUser") (hasKey (.Values.podSecurityContext | default dict) "runAsUser")) }}
  {{- $asked := include "nvml.asked" . | fromYaml }}
  {{- $root := or $asked.kubelet $asked.runtimeSocket $context.privileged }}
  {{- $_ := set $context "runAsUser" (empty $root | ternary 65532 0) }}
  {{- if not $root }}{{ $_ = set $context "runAsNonRoot" true }}{{ end }}
{{- end }}
{{- /* The API server refuses either of these beside our default. */}}
{{- if or $context.privileged (dig "capabilities" "add" list $context | toJson | contains "SYS_ADMIN") }}
  {{- $_ := unset $context "allowPrivilegeEscalation" }}
{{- end }}
{{- toYaml $context }}
{{- end }}

{{/*
Takes a probe's values and nvml.asked. No probe asks /ready, which a hung driver delays: a pod
that is not ready holds up a rollout, and is the very one that has something to report.
*/}}
{{- define "nvml.probe" -}}
{{- $probe := first . | deepCopy }}
{{- if not (pick $probe "httpGet" "tcpSocket" "exec" "grpc") }}
  {{- if (last .).webConfig }}
    {{- $_ := set $probe "tcpSocket" (dict "port" "metrics") }}
  {{- else }}
    {{- $_ := set $probe "httpGet" (dict "port" "metrics" "path" "/health") }}
  {{- end }}
{{- end }}
{{- toYaml $probe }}
{{- end }}

{{/* The kernel log's path in the container, if it is to be read. */}}
{{- define "nvml.kernelLog" -}}
{{- if (.Values.kernelLog).enabled }}
  {{- $path := .Values.kernelLog.path | default "/dev/kmsg" | clean }}
  {{- eq $path "/dev/kmsg" | ternary $path (print "/kernel-log/" (base $path)) }}
{{- end }}
{{- end }}

{{/*
The pod's volumes and the exporter's mounts, but for the state's. The values' come first. A path that
the YAML file names is also left to a mount of theirs above it.
*/}}
{{- define "nvml.storage" -}}
{{- $extra := include "nvml.extraVolumes" . | fromYaml }}
{{- $volumes := $extra.volumes }}
{{- $mounts := $extra.mounts }}
{{- $taken := list }}
{{- range $mounts }}{{ $taken = append $taken (clean .mountPath) }}{{ end }}
{{- range $volume := include "nvml.volumes" . | fromYamlArray }}
  {{- $path := .mount.mountPath }}
  {{- $covered := has $path $taken }}
  {{- range $taken }}{{ if and $volume.namedByFile (hasPrefix (print . "/") $path) }}{{ $covered = true }}{{ end }}{{ end }}
  {{- if not $covered }}
    {{- $volumes = append $volumes (omit . "mount" "namedByFile") }}
    {{- $mounts = append $mounts (merge (dict "name" .name "readOnly" true) .mount) }}
  {{- end }}
{{- end }}
{{- dict "volumes" $volumes "mounts" $mounts | toYaml }}
{{- end }}

{{/* The chart's own read-only volumes, each with its mount. */}}
{{- define "nvml.volumes" -}}
{{- $asked := include "nvml.asked" . | fromYaml }}
{{- $file := include "nvml.configFile" . | fromYaml }}
{{- if $asked.kubelet }}
{{- $usual := "/var/lib/kubelet/pod-resources" }}
{{- $inside := $asked.kubeletSocket | default (print $usual "/kubelet.sock") | dir }}
{{- $onNode := .Values.kubeletPath | default (print .Values.kubeletRoot "/pod-resources" | clean) }}
# The directory, because the kubelet makes a new socket when it restarts.
- name: kubelet-pod-resources
  namedByFile: {{ ne $inside $usual }}
  mount: {mountPath: {{ quote $inside }}}
  hostPath: {path: {{ eq $onNode $usual | ternary $inside $onNode | quote }}}
{{- end }}
{{- with $asked.runtimeSocket }}
- name: container-runtime-socket
  namedByFile: true
  mount: {mountPath: {{ clean . | quote }}}
  hostPath: {path: {{ quote . }}, type: Socket}
{{- end }}
{{- with $asked.jobs }}
- name: hpc-job-files
  namedByFile: true
  mount: {mountPath: {{ clean . | quote }}}
  hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
{{- end }}
{{- if $file }}
- name: exporter-config-file
  {{- if $file.subPath }}
  mount: {mountPath: {{ quote $file.path }}, subPath: {{ quote $file.key }}}
  {{- else }}
  mount: {mountPath: {{ dir $file.path }}}
  {{- end }}
  configMap: {name: {{ quote $file.configMap }}}
{{- end }}
{{- if $file.decides }}
{{- $counters := include "nvml.chartCounters" . }}
- name: chart-counters
  mount: {mountPath: {{ dir $counters }}}
  configMap:
    name: {{ include "nvml.countersConfigMap" . }}
    items: [{key: metrics, path: {{ base $counters }}}]
{{- end }}
{{- if .Values.hostPID }}
# The names of these links say which pod a process is in, and /proc/1/root would take a capability.
# The logs that they point at are not mounted.
- name: container-names
  mount: {mountPath: /var/log/containers}
  hostPath: {path: /var/log/containers}
{{- end }}
{{- if .Values.releaseFile.enabled }}
- name: release-file
  mount: {mountPath: /run/nvml-exporter}
  hostPath: {path: {{ quote .Values.releaseFile.directory }}, type: DirectoryOrCreate}
{{- end }}
{{- $engine := include "nvml.engine" . | fromYaml }}
{{- with $engine.volume }}
- name: host-engine
  mount: {mountPath: {{ $engine.directory }}}
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- if eq (include "nvml.kernelLog" .) "/dev/kmsg" }}
- name: kernel-log
  mount: {mountPath: /dev/kmsg}
  hostPath: {path: /dev/kmsg, type: CharDevice}
{{- else if include "nvml.kernelLog" . }}
# The directory, because a log that is rotated becomes a new file.
- name: kernel-log
  mount: {mountPath: /kernel-log}
  hostPath: {path: {{ clean .Values.kernelLog.path | dir | quote }}}
{{- end }}
{{- if .Values.policy }}
- name: policy
  mount: {mountPath: /etc/nvml-exporter-policy}
  configMap: {name: {{ include "nvml.fullname" . }}-policy}
{{- end }}
{{- if .Values.customMetrics }}
# One file, so that the image's other CSVs stay and `-f` with this path finds it.
- name: custom-metrics
  mount: {mountPath: /etc/dcgm-exporter/default-counters.csv, subPath: metrics}
  configMap: {name: {{ include "nvml.countersConfigMap" . }}}
{{- end }}
{{- if include "nvml.hasWebConfig" . }}
{{- $tls := .Values.tlsServerConfig }}
# A directory, which the kubelet keeps current: new certificates and users need no restart.
- name: web-config
  mount: {mountPath: /etc/nvml-exporter-web}
  projected:
    sources:
      - secret:
          name: {{ include "nvml.fullname" . }}-web
          items: [{key: web-config.yaml, path: web-config.yaml}]
      {{- if $tls.enabled }}
      - secret:
          name: {{ include "nvml.tlsSecret" . | quote }}
          items:
            - {key: {{ quote $tls.certFilename }}, path: tls.crt}
            - {key: {{ quote $tls.keyFilename }}, path: tls.key}
            {{- if and (include "nvml.verifiesClients" .) (not $tls.ca) }}
            - {key: {{ quote $tls.caFilename }}, path: ca.crt}
            {{- end }}
      {{- end }}
{{- end }}
{{- end }}

{{/*
The values' volumes and mounts. dcgm-exporter's chart has exporter-metrics-volume in the defaults of
both lists, so a values file may give one half and count on the other.
*/}}
{{- define "nvml.extraVolumes" -}}
{{- $volumes := .Values.extraConfigMapVolumes | default list }}
{{- range .Values.extraHostVolumes }}
  {{- $volumes = append $volumes (dict "name" .name "hostPath" (merge (dict "path" .hostPath) (pick . "type"))) }}
{{- end }}
{{- $mounts := .Values.extraVolumeMounts | default list }}

{{- $name := "exporter-metrics-volume" }}
{{- $volume := dict }}
{{- $mount := dict }}
{{- range $volumes }}{{ if eq .name $name }}{{ $volume = . }}{{ end }}{{ end }}
{{- range $mounts }}{{ if eq .name $name }}{{ $mount = . }}{{ end }}{{ end }}
{{- $file := $mount.subPath | default "default-counters.csv" }}
{{- if and $mount (not $volume) }}
  {{- $source := dict "name" "exporter-metrics-config-map" "items" (list (dict "key" "metrics" "path" $file)) }}
  {{- $volumes = append $volumes (dict "name" $name "configMap" $source) }}
{{- else if not $mount }}
  {{- range ($volume.configMap).items }}
    {{- if eq .path $file }}
      {{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/dcgm-exporter/" $file) "subPath" $file) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- dict "volumes" $volumes "mounts" $mounts | toYaml }}
{{- end }}
