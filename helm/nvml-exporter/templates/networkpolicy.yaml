{{- if .Values.networkPolicy.enabled }}
{{- $asked := include "nvml.asked" . | fromYaml }}
{{- $peers := include "nvml.peers" . | fromYamlArray }}
{{- if and .Values.hostNetwork (include "nvml.admitsOnlyListed" .) }}
  {{- fail "networkPolicy would admit everyone, because it does not apply to a pod with hostNetwork: turn one of them off" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "nvml.metadata" (list . dict) }}
spec:
  podSelector:
    matchLabels: {{- include "nvml.selector" . | nindent 6 }}
  {{- /* No selector names the API server or a node, so egress is closed only when neither is needed. */}}
  policyTypes: [Ingress{{ if not (or $asked.token $asked.engineOverTCP .Values.initContainers) }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- if $peers }}
  ingress:
    - ports: [{port: {{ $asked.port }}, protocol: TCP}]
      from: {{- toYaml $peers | nindent 8 }}
  {{- else }}
  ingress: []
  {{- end }}
{{- end }}
