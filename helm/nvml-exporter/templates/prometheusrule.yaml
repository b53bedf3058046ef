{{- $values := .Values.prometheusRule }}
{{- if and $values.enabled (include "nvml.hasCRD" (list . "PrometheusRule")) }}
{{- $spec := .Files.Get "files/rules.yml" | fromYaml }}
{{- $unknown := $values.disabled | default list }}

{{- range $group := $spec.groups }}
  {{- $kept := list }}
  {{- range $rule := .rules }}
    {{- if and $values.runbookBaseUrl (.annotations).runbook_url }}
      {{- $_ := set .annotations "runbook_url" (print (trimSuffix "/" $values.runbookBaseUrl) "/" .annotations.runbook_url) }}
    {{- end }}
    {{- if and (eq (.alert | default "") "NvmlJobStalled") $values.jobStalled }}
      {{- $_ := set . "for" ($values.jobStalled.for | default .for) }}
      {{- if hasKey $values.jobStalled "serverKinds" }}
        {{- $servers := printf "job_kind!~%q" (join "|" $values.jobStalled.serverKinds) }}
        {{- $_ := set . "expr" (regexReplaceAllLiteral "job_kind!~\"[^\"]*\"" .expr $servers) }}
      {{- end }}
    {{- end }}
    {{- if has .alert $values.disabled }}
      {{- $unknown = without $unknown .alert }}
    {{- else }}
      {{- $kept = append $kept $rule }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- with $unknown }}{{ fail (print "prometheusRule.disabled: no alert is named " (join ", " .)) }}{{ end }}

{{- /* Whatever label makes a Prometheus pick the monitor usually makes it pick rules too. */}}
{{- $labels := merge dict ($values.additionalLabels | default dict) (.Values.serviceMonitor.additionalLabels | default dict) -}}
apiVersion: {{ .Values.serviceMonitor.apiVersion }}
kind: PrometheusRule
{{ include "nvml.metadata" (list . (dict "labels" $labels)) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
