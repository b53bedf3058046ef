# As someone might have written it for dcgm-exporter 4.9's chart, with only the image changed.
image: {repository: registry.example/nvml-exporter, tag: 4.9.0, digest: ""}

config:
  metrics:
    - name: cluster
      file: /etc/dcgm-exporter/chart/metrics/default-counters.csv
      every: 200ms
      enrichment: {kubernetes: auto, container: false, dra: true, hpc_jobs: false}
  outputs:
    prometheus: {listen: ":9500"}
  sources:
    dcgm:
      watch: {max_keep_age: 5m}
    dra: {mode: kubernetes}
    kubernetes:
      pod_uid: true
      pod_labels: {enabled: true, allow: [^team$]}
  server: {read_timeout: 10s, write_timeout: 30s}
  debug_dump: {enabled: true, retention: 24h, max_total_bytes: 268435456}
configMap: {existingName: "", key: exporter.yaml}
debugDump: {sizeLimit: 512Mi}

service: {enable: true, port: 9500}
networkPolicy:
  enabled: true
  allowedPeers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
serviceMonitor: {interval: 30s, scrapeTimeout: 25s}

daemonSetAnnotations: {owner: platform}
serviceAccount:
  name:
  automountServiceAccountToken:
kubernetes:
  rbac: {create: true}
startupProbe: {enabled: true, failureThreshold: 24}
livenessProbe: {periodSeconds: 5}
readinessProbe: {}
