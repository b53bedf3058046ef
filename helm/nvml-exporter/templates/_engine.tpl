{{/*
The DCGM host engine that `hostEngine` asks for, or nothing. `helm upgrade --reuse-values` from an
older chart gives none of those values.

  address     What the exporter's -r is to be.
  sidecar     Whether the pod runs the engine.
  directory   Where the containers have its socket, if it has one.
  volume      The source of that directory.
*/}}
{{- define "nvml.engine" -}}
{{- $address := (.Values.hostEngine).address | default "" }}
{{- $sidecar := ((.Values.hostEngine).sidecar).enabled }}
{{- $directory := "/run/nvml-exporter-engine" }}
{{- $path := trimPrefix "unix://" $address }}
{{- if or $address $sidecar }}{{ include "nvml.refuseSecondEngine" . }}{{ end }}

{{- if $sidecar }}
  {{- /* Loopback would not do: with hostNetwork it is the node's, which any of its users can reach. */}}
  {{- dict "address" (print "unix://" $directory "/engine.sock") "sidecar" true "directory" $directory "volume" (dict "emptyDir" dict) | toJson }}
{{- else if hasPrefix "/" $path }}
  {{- if has (dir $path) (list "/" "/run" "/var/run" "/tmp") }}
    {{- fail (printf "hostEngine.address would give the pod every socket in the node's %s: put the engine's in a directory of its own" (dir $path)) }}
  {{- end }}
  {{- /* The directory, because an engine makes a new socket when it restarts. */}}
  {{- $volume := dict "hostPath" (dict "path" (dir $path) "type" "DirectoryOrCreate") }}
  {{- dict "address" (print "unix://" $directory "/" (base $path)) "directory" $directory "volume" $volume | toJson }}
{{- else if $address }}
  {{- if and (regexMatch `^(tcp://)?(localhost|127\.[0-9.]+|\[?::1\]?)(:[0-9]+)?$` $address) (not .Values.hostNetwork) }}
    {{- fail (printf "hostEngine.address is %s, which is the pod's own loopback: set hostNetwork to reach the node's" $address) }}
  {{- end }}
  {{- dict "address" $address | toJson }}
{{- end }}
{{- end }}

{{/* Of two settings that name an engine, one would beat the other without a word. */}}
{{- define "nvml.refuseSecondEngine" -}}
{{- $v := .Values }}
{{- $file := (include "nvml.configFile" . | fromYaml).text | default "" | fromYaml }}
{{- $said := dict
  "hostEngine.address" $v.hostEngine.address
  "hostEngine.sidecar.enabled" ($v.hostEngine.sidecar).enabled
  "config's sources.dcgm.hostengine" (($file.sources).dcgm).hostengine
}}
{{- range $v.arguments }}
  {{- if regexMatch "^--?(r|remote-hostengine-info)(=|$)" (toString .) }}{{ $_ := set $said "-r in arguments" true }}{{ end }}
{{- end }}
{{- range $v.extraEnv }}
  {{- if eq .name "DCGM_REMOTE_HOSTENGINE_INFO" }}{{ $_ := set $said (print .name " in extraEnv") true }}{{ end }}
{{- end }}
{{- $places := list }}
{{- range $place, $value := $said }}{{ if $value }}{{ $places = append $places $place }}{{ end }}{{ end }}
{{- if rest $places }}
  {{- fail (printf "the host engine is chosen by %s: keep one of them" (join " and by " $places)) }}
{{- end }}
{{- end }}

{{/*
The sidecar. Takes the root, and the exporter's claims. It gets the GPUs in the same way as the
exporter. It has no probe and its script outlives the engine, because a pod is ready only while
every container is.
*/}}
{{- define "nvml.engineContainer" -}}
{{- $root := first . }}
{{- $v := $root.Values }}
{{- $sidecar := $v.hostEngine.sidecar }}
{{- $engine := include "nvml.engine" $root | fromYaml }}

{{- $context := dict "runAsUser" 0 "runAsNonRoot" false "capabilities" (dict "add" (list "SYS_ADMIN") "drop" (list "ALL")) }}
{{- $context = merge $context (pick ($v.securityContext | default dict) "privileged" "seLinuxOptions" "seccompProfile") }}

{{- $variables := dict }}
{{- range $v.extraEnv }}
  {{- /* The exporter needs fewer of the driver's libraries than an engine does. */}}
  {{- if and (regexMatch "^(NVIDIA_.*|LD_LIBRARY_PATH)$" .name) (ne .name "NVIDIA_DRIVER_CAPABILITIES") }}{{ $_ := set $variables .name . }}{{ end }}
{{- end }}
{{- range $sidecar.extraEnv }}{{ $_ := set $variables .name . }}{{ end }}
{{- $env := list }}
{{- range deepCopy $variables }}
  {{- if not (kindIs "invalid" .value) }}{{ $_ := set . "value" (include "nvml.text" .value) }}{{ end }}
  {{- $env = append $env . }}
{{- end }}

{{- $mounts := dict $engine.directory (dict "name" "host-engine" "mountPath" $engine.directory) }}
{{- range (include "nvml.storage" $root | fromYaml).mounts }}
  {{- if regexMatch "^(/usr/local/nvidia(/.*)?|/run/nvml-exporter)$" (clean .mountPath) }}{{ $_ := set $mounts (clean .mountPath) . }}{{ end }}
{{- end }}
{{- range $sidecar.extraVolumeMounts }}{{ $_ := set $mounts (clean .mountPath) . }}{{ end }}

{{- $releaseFile := (include "nvml.asked" $root | fromYaml).releaseFile | default "/run/nvml-exporter/release" }}
{{- if not (or (eq (dir $releaseFile) "/run/nvml-exporter") (hasKey $mounts (dir $releaseFile))) }}
  {{- fail "the sidecar could not see the release file: use releaseFile.enabled, or give its path as a value and mount its directory in hostEngine.sidecar.extraVolumeMounts" }}
{{- end }}

{{- $resources := $sidecar.resources | default dict | deepCopy }}
{{- with last . }}{{ $_ := set $resources "claims" . }}{{ end -}}

name: dcgm
image: {{ required "hostEngine.sidecar.image must name an image that has nv-hostengine" $sidecar.image | quote }}
imagePullPolicy: {{ $sidecar.imagePullPolicy | default "IfNotPresent" }}
command:
  - sh
  - -c
  - {{ $root.Files.Get "files/run-engine.sh" | quote }}
  - run-engine
  - {{ trimPrefix "unix://" $engine.address }}
  - {{ $engine.directory }}/stop
  - {{ quote $releaseFile }}
{{- with $env }}
env: {{ toJson . }}
{{- end }}
securityContext: {{ toJson $context }}
resources: {{ toJson $resources }}
volumeMounts:
  {{- range $mounts }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
