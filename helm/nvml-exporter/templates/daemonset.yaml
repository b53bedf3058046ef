{{- $v := .Values }}
{{- $asked := include "nvml.asked" . | fromYaml }}

{{- $storage := include "nvml.storage" . | fromYaml }}
{{- $state := include "nvml.state" (list . $storage) | fromYaml }}
{{- $volumes := concat $storage.volumes ($state.volumes | default list) }}
{{- $mounts := concat $storage.mounts ($state.mounts | default list) }}
{{- $initContainers := concat ($v.initContainers | default list) ($state.initContainers | default list) }}

{{- $annotations := $v.podAnnotations | default dict | deepCopy }}
{{- with $v.customMetrics }}
  {{- /* The kubelet never updates a file that is mounted by subPath. */}}
  {{- $_ := set $annotations "checksum/custom-metrics" (sha256sum .) }}
{{- end }}
{{- /* The exporter reads these two only as it starts. */}}
{{- range $name, $text := dict "policy" $v.policy "config" (include "nvml.configFile" . | fromYaml).text }}
  {{- if $text }}{{ $_ := set $annotations (print "checksum/" $name) (sha256sum $text) }}{{ end }}
{{- end }}

{{- $hasSidecar := (include "nvml.engine" . | fromYaml).sidecar }}
{{- /* The GPU Operator's NRI plugin gives the GPUs to each container by its name. */}}
{{- with and $hasSidecar (get $annotations "nvidia.cdi.k8s.io/container.exporter") }}
  {{- $_ := merge $annotations (dict "nvidia.cdi.k8s.io/container.dcgm" .) }}
{{- end }}

{{- $probes := pick $v "livenessProbe" "readinessProbe" }}
{{- if and $v.startupProbe (dig "enabled" true ($v.startupProbe | default dict)) }}
  {{- $_ := set $probes "startupProbe" (merge (omit $v.startupProbe "enabled") (dict "periodSeconds" 5 "failureThreshold" 60)) }}
{{- end }}

{{- $resources := $v.resources | default dict | deepCopy }}
{{- $claims := list }}
{{- if $v.kubernetesDRA.adminAccess }}
  {{- $claims = list (dict "name" "gpus" "resourceClaimTemplateName" (include "nvml.fullname" .)) }}
  {{- $_ := set $resources "claims" (list (dict "name" "gpus")) }}
{{- end -}}

apiVersion: apps/v1
kind: DaemonSet
{{ include "nvml.metadata" (list . (dict "annotations" $v.daemonSetAnnotations)) }}
spec:
  selector:
    matchLabels: {{- include "nvml.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {{- toYaml $v.rollingUpdate | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "nvml.selector" . | fromYaml) ($v.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "nvml.serviceAccount" . | quote }}
      automountServiceAccountToken: {{ $asked.token }}
      enableServiceLinks: false
      {{- $optional := pick $v "affinity" "hostNetwork" "hostPID" "imagePullSecrets" "nodeSelector" "priorityClassName" "runtimeClassName" "tolerations" }}
      {{- $_ := set $optional "dnsPolicy" (and $v.hostNetwork "ClusterFirstWithHostNet") }}
      {{- $_ = set $optional "initContainers" $initContainers }}
      {{- $_ = set $optional "resourceClaims" $claims }}
      {{- $_ = set $optional "securityContext" $v.podSecurityContext }}
      {{- $_ = set $optional "volumes" $volumes }}
      {{- range $key, $value := $optional }}
        {{- if $value }}{{ dict $key $value | toYaml | nindent 6 }}{{ end }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ include "nvml.image" . | quote }}
          imagePullPolicy: {{ $v.image.pullPolicy }}
          {{- with $v.arguments }}
          args:
            {{- range . }}
            {{- $word := include "nvml.text" . }}
            {{- if include "nvml.hasWebConfig" $ }}
              {{- $word = replace "/etc/dcgm-exporter/web-config.yaml" "/etc/nvml-exporter-web/web-config.yaml" $word }}
            {{- end }}
            - {{ quote $word }}
            {{- end }}
          {{- end }}
          env: {{- include "nvml.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ $asked.port }}}
          {{- /* The kubelet cannot reach a pod's loopback address. */}}
          {{- if not (regexMatch `^(localhost|127\.[0-9.]+|\[::1\]):` ($asked.address | default "")) }}
          {{- range $name, $probe := $probes }}
          {{- if $probe }}
          {{ $name }}: {{- include "nvml.probe" (list $probe $asked) | nindent 12 }}
          {{- end }}
          {{- end }}
          {{- end }}
          securityContext: {{- include "nvml.securityContext" . | nindent 12 }}
          {{- with $resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
        {{- /* Containers start in this order, so the exporter does not wait for the engine's image. */}}
        {{- if $hasSidecar }}
        - {{ include "nvml.engineContainer" (list . $resources.claims) | indent 10 | trim }}
        {{- end }}
