{{- /* Admin access shows the pod every GPU of its node, and takes none away from other pods. */}}
{{- if .Values.kubernetesDRA.adminAccess -}}
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
{{ include "nvml.metadata" (list . dict) }}
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: gpu.nvidia.com, allocationMode: All, adminAccess: true}
{{- end }}
