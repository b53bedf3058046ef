{{- $tls := .Values.tlsServerConfig }}
{{- if and (include "nvml.verifiesClients" .) (not $tls.enabled) }}
  {{- fail "tlsServerConfig.clientAuthType would admit everyone without tlsServerConfig.enabled" }}
{{- end }}

{{- if include "nvml.hasWebConfig" . }}
{{- $name := print (include "nvml.fullname" .) "-web" }}
{{- $config := dict }}
{{- $data := dict }}

{{- if $tls.enabled }}
  {{- $server := dict "cert_file" "tls.crt" "key_file" "tls.key" }}
  {{- if include "nvml.verifiesClients" . }}
    {{- $_ := set $server "client_auth_type" $tls.clientAuthType }}
    {{- $_ = set $server (empty $tls.ca | ternary "client_ca_file" "client_ca") ($tls.ca | default "ca.crt") }}
  {{- end }}
  {{- $_ := set $config "tls_server_config" $server }}
{{- end }}

{{- with .Values.basicAuth.users }}
  {{- /* bcrypt salts afresh each time, so a hash is kept while its password's digest is the same. */}}
  {{- $before := (lookup "v1" "Secret" (include "nvml.namespace" $) $name).data | default dict }}
  {{- $known := get $before "hashes.json" | b64dec | default "{}" | fromJson }}
  {{- $hashes := dict }}
  {{- $users := dict }}
  {{- range $user, $password := . }}
    {{- $hash := $password }}
    {{- if not (include "nvml.isHash" $password) }}
      {{- if gt (len $password) 72 }}
        {{- fail (printf "basicAuth.users.%s: bcrypt takes a password of at most 72 bytes" $user) }}
      {{- end }}
      {{- $digest := print $user ":" $password | sha256sum }}
      {{- $hash = get $known $digest | default (bcrypt $password) }}
      {{- $_ := set $hashes $digest $hash }}
    {{- end }}
    {{- $_ := set $users $user $hash }}
  {{- end }}
  {{- $_ := set $config "basic_auth_users" $users }}
  {{- $_ = set $data "hashes.json" (toJson $hashes) }}
{{- end }}

{{- with include "nvml.scrapeUser" . }}
  {{- $_ := merge $data (dict "username" . "password" (get $.Values.basicAuth.users .)) }}
{{- end }}
{{- with .Values.rateLimit }}{{ $_ := set $config "rate_limit" . }}{{ end }}
{{- $_ := set $data "web-config.yaml" (toYaml $config) -}}

apiVersion: v1
kind: Secret
{{ include "nvml.metadata" (list . (dict "name" $name)) }}
data:
  {{- range $key, $text := $data }}
  {{ $key }}: {{ b64enc $text }}
  {{- end }}
{{- end }}
