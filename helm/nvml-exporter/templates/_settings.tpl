{{/* The container's variables. Each name comes once, because a server-side apply refuses repeats. */}}
{{- define "nvml.env" -}}
{{- $v := .Values }}
{{- $conditions := $v.nodeConditions | default dict }}
{{- $file := include "nvml.configFile" . | fromYaml }}
{{- $ours := dict
  "DCGM_EXPORTER_CONFIG_FILE" $file.path
  "DCGM_EXPORTER_LISTEN" $v.service.address
  "DCGM_EXPORTER_WEB_READ_TIMEOUT" $v.service.webReadTimeout
  "DCGM_EXPORTER_WEB_WRITE_TIMEOUT" $v.service.webWriteTimeout
  "DCGM_EXPORTER_WEB_CONFIG_FILE" (and (include "nvml.hasWebConfig" .) "/etc/nvml-exporter-web/web-config.yaml")
  "DCGM_EXPORTER_KUBERNETES" $v.kubernetes.enabled
  "DCGM_EXPORTER_KUBERNETES_ENABLE_POD_LABELS" $v.kubernetes.enablePodLabels
  "DCGM_EXPORTER_KUBERNETES_ENABLE_POD_UID" $v.kubernetes.enablePodUID
  "DCGM_EXPORTER_KUBERNETES_POD_LABEL_ALLOWLIST_REGEX" (join "," $v.kubernetes.podLabelAllowlistRegex)
  "KUBERNETES_VIRTUAL_GPUS" $v.kubernetes.enableVirtualGPUs
  "KUBERNETES_ENABLE_DRA" $v.kubernetesDRA.enabled
  "NVML_EXPORTER_COMPAT" $v.compat
  "NVML_EXPORTER_ESTIMATE_PROFILING" $v.estimateProfiling
  "NVML_EXPORTER_EXPECT_GPUS" $v.expectGpus
  "NVML_EXPORTER_KMSG" (include "nvml.kernelLog" .)
  "NVML_EXPORTER_KUBERNETES_JOBS" $v.kubernetes.jobs
  "NVML_EXPORTER_NODE_CONDITIONS" (and $conditions.enabled (empty $conditions.dryRun | ternary "on" "dry-run"))
  "NVML_EXPORTER_NODE_CONDITIONS_EKS" (and $conditions.enabled $conditions.eks)
  "NVML_EXPORTER_POLICY_FILE" (and $v.policy "/etc/nvml-exporter-policy/policy.yaml")
  "NVML_EXPORTER_RELEASE_FILE" (and $v.releaseFile.enabled "/run/nvml-exporter/release")
  "NVML_EXPORTER_SIMULATE" $v.simulate
  "NVML_EXPORTER_STATE_DIR" ((include "nvml.stateValues" . | fromYaml).enabled | ternary (include "nvml.statePath" .) "off")
  "NVML_EXPORTER_TEAM_LABEL" $v.kubernetes.teamLabel
  "NVML_EXPORTER_WORKLOADS" $v.workloads
}}
{{- if and (include "nvml.is49" .) (not $file.decides) }}
  {{- if eq $v.service.address ":9400" }}{{ $_ := set $ours "DCGM_EXPORTER_LISTEN" (print ":" (int $v.service.port)) }}{{ end }}
{{- end }}
{{- $labels := ((($file.settings).sources).kubernetes).pod_labels | default dict }}
{{- $needsAllowlist := or $file.settings (and (include "nvml.is49" .) (not $file.decides)) }}
{{- $hasAllowlist := or $v.kubernetes.podLabelAllowlistRegex $labels.allow (list $v.arguments $v.extraEnv | toJson | regexMatch "(?i)pod.label.allowlist.regex") }}
{{- if and $needsAllowlist (or $v.kubernetes.enablePodLabels $labels.enabled) (not $hasAllowlist) }}
  {{- fail "as in dcgm-exporter 4.9, pod labels need kubernetes.podLabelAllowlistRegex or the file's pod_labels.allow; '.*' allows all" }}
{{- end }}
{{- /* A value at its default must not beat the file. */}}
{{- if $file.decides }}
  {{- if eq $v.service.address ":9400" }}{{ $_ := unset $ours "DCGM_EXPORTER_LISTEN" }}{{ end }}
  {{- if or (not $file.settings) ($file.settings).metrics (not $v.kubernetes.enabled) }}
    {{- $_ := set $ours "DCGM_EXPORTER_KUBERNETES" (empty $v.kubernetes.enabled | ternary "false" "") }}
  {{- end }}
{{- end }}
{{- $env := list (dict "name" "NODE_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "spec.nodeName"))) }}
{{- range $name, $value := $ours }}
  {{- if $value }}{{ $env = append $env (dict "name" $name "value" $value) }}{{ end }}
{{- end }}
{{- $engine := (include "nvml.engine" . | fromYaml).address | default "" }}
{{- if contains "$(NODE_IP)" $engine }}
  {{- $env = append $env (dict "name" "NODE_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.hostIP"))) }}
{{- end }}
{{- $env = concat $env ($v.extraEnv | default list | deepCopy) }}
{{- /* This comes last, because $(NAME) stands only for a variable before it. */}}
{{- with $engine }}{{ $env = append $env (dict "name" "DCGM_REMOTE_HOSTENGINE_INFO" "value" .) }}{{ end }}
{{- $last := dict }}
{{- range $index, $variable := $env }}{{ $_ := set $last .name $index }}{{ end }}
{{- $kept := list }}
{{- range $index, $variable := $env }}
  {{- if not (kindIs "invalid" .value) }}{{ $_ := set . "value" (include "nvml.text" .value) }}{{ end }}
  {{- if eq $index (get $last .name) }}{{ $kept = append $kept . }}{{ end }}
{{- end }}
{{- toYaml $kept }}
{{- end }}

{{/* toString would write a million as 1e+06. */}}
{{- define "nvml.text" -}}
{{ if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/*
What the exporter is asked to do, whether by its YAML file, a value, `extraEnv` or `arguments`, so
that the role, the token and the probes follow all four. Each beats those before it.
*/}}
{{- define "nvml.asked" -}}
{{- $said := "" }}
{{- range include "nvml.env" . | fromYamlArray }}
  {{- $said = printf "%s\n%s=%s" $said .name (.valueFrom | empty | ternary (.value | default "") "?") }}
{{- end }}
{{- range .Values.arguments }}
  {{- $word := include "nvml.text" . }}
  {{- $said = print $said (hasPrefix "-" $word | ternary "\n" "=") $word }}
{{- end }}
{{- $asked := include "nvml.askedByFile" . | fromYaml }}
{{- range $key, $names := dict
  "address" "DCGM_EXPORTER_LISTEN|--?a|--?address"
  "webConfig" "DCGM_EXPORTER_WEB_CONFIG_FILE|--?web-config-file"
  "configMap" "DCGM_EXPORTER_CONFIGMAP_DATA|--?m|--?configmap-data"
  "podLabels" "DCGM_EXPORTER_KUBERNETES_ENABLE_POD_LABELS|--?kubernetes-enable-pod-labels"
  "podUID" "DCGM_EXPORTER_KUBERNETES_ENABLE_POD_UID|--?kubernetes-enable-pod-uid"
  "jobs" "NVML_EXPORTER_KUBERNETES_JOBS|--?kubernetes-jobs"
  "team" "NVML_EXPORTER_TEAM_LABEL|--?team-label"
  "dra" "KUBERNETES_ENABLE_DRA|--?kubernetes-enable-dra"
  "kubelet" "DCGM_EXPORTER_KUBERNETES|--?k|--?kubernetes"
  "conditions" "NVML_EXPORTER_NODE_CONDITIONS|--?node-conditions"
  "eks" "NVML_EXPORTER_NODE_CONDITIONS_EKS|--?node-conditions-eks"
  "engine" "DCGM_REMOTE_HOSTENGINE_INFO|--?r|--?remote-hostengine-info"
  "releaseFile" "NVML_EXPORTER_RELEASE_FILE|--?release-file"
  "simulate" "NVML_EXPORTER_SIMULATE|--?simulate"
}}
  {{- range regexFindAll (printf "(?m)^(%s)(=.*)?$" $names) $said -1 }}
    {{- $value := contains "=" . | ternary (regexReplaceAll "^[^=]*=" . "") "true" }}
    {{- $_ := set $asked $key (regexMatch "^(?i:0|f|false|none)$" $value | ternary "" $value) }}
  {{- end }}
{{- end }}
{{- $_ := set $asked "pods" (and $asked.kubelet (or $asked.podLabels $asked.podUID $asked.jobs $asked.team)) }}
{{- $_ = set $asked "slices" (and $asked.kubelet $asked.dra) }}
{{- $_ = set $asked "writes" (has ($asked.conditions | default "") (list "on" "?")) }}
{{- $_ = set $asked "api" (or $asked.pods $asked.slices $asked.configMap $asked.writes | empty | not) }}
{{- $_ = set $asked "engineOverTCP" (not (regexMatch "^($|/|unix:|vsock:)" ($asked.engine | default "" | toString))) }}
{{- $token := .Values.serviceAccount.automountServiceAccountToken }}
{{- $_ = set $asked "token" (kindIs "bool" $token | ternary $token $asked.api) }}
{{- $_ = set $asked "port" (regexFind "[0-9]+$" ($asked.address | default "") | default .Values.service.port | int) }}
{{- toYaml $asked }}
{{- end }}

{{/* dcgm-exporter's name for the counters' ConfigMap, which values files mount or give to -m. */}}
{{- define "nvml.countersConfigMap" -}}
{{- $theirs := "exporter-metrics-config-map" }}
{{- if list .Values.arguments .Values.extraEnv (include "nvml.extraVolumes" . | fromYaml) | toJson | regexMatch (printf "[\":]%s\"" $theirs) }}
  {{- $theirs }}
{{- else if or .Values.customMetrics (include "nvml.configFile" . | fromYaml).decides }}
  {{- include "nvml.fullname" . }}-counters
{{- end }}
{{- end }}
