{{- $asked := include "nvml.asked" . | fromYaml }}
{{- $namespace := include "nvml.namespace" . }}
{{- $account := include "nvml.serviceAccount" . }}
{{- $create := .Values.kubernetes.rbac.create }}

{{- if .Values.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "nvml.metadata" (list . (pick .Values.serviceAccount "name" "annotations")) }}
automountServiceAccountToken: false
{{- end }}

{{- $roles := list }}
{{- $rules := list }}
{{- if and $asked.pods $create }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "list" "watch")) }}
{{- end }}
{{- if and $asked.slices $create .Values.kubernetesDRA.rbac.create }}
  {{- $rules = append $rules (dict "apiGroups" (list "resource.k8s.io") "resources" (list "resourceslices") "verbs" (list "list" "watch")) }}
  {{- /* Only a claim itself says that it is for admin access, and so holds no GPU. */}}
  {{- $rules = append $rules (dict "apiGroups" (list "resource.k8s.io") "resources" (list "resourceclaims") "verbs" (list "get")) }}
{{- end }}
{{- if and $asked.writes $create }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "nodes/status") "verbs" (list "get" "patch")) }}
  {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "events") "verbs" (list "create")) }}
  {{- if dig "readPods" true (.Values.nodeConditions | default dict) }}
    {{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "pods") "verbs" (list "get")) }}
  {{- end }}
{{- end }}
{{- if $rules }}
  {{- $roles = append $roles (dict "kind" "ClusterRole" "rules" $rules) }}
{{- end }}
{{- /* A name that is only known in the pod, such as $(NAMESPACE), cannot be given a role. */}}
{{- if and $create (regexMatch "^[a-z0-9-]+:[a-z0-9.-]+$" ($asked.configMap | default "")) }}
  {{- $parts := splitList ":" $asked.configMap }}
  {{- $rule := dict "apiGroups" (list "") "resources" (list "configmaps") "resourceNames" (rest $parts) "verbs" (list "get" "watch") }}
  {{- $roles = append $roles (dict "kind" "Role" "namespace" (first $parts) "rules" (list $rule)) }}
{{- end }}

{{- range $roles }}
{{- /* These live outside the release's namespace, where another release may have the same name. */}}
{{- $name := print (include "nvml.fullname" $) "-" $namespace }}
{{- $metadata := merge (dict "name" $name "labels" (include "nvml.labels" $ | fromYaml)) (pick . "namespace") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ quote $account }}, namespace: {{ quote $namespace }}}
{{- end }}
