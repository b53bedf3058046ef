# A values file written for dcgm-exporter's chart, 4.8 or 4.9, works here too: docs/migration.md.

image:
  repository: nvml-exporter  # none is published: build the Dockerfile and push it
  tag: ""                    # by default the chart's appVersion
  digest: ""                 # sha256:..., which beats the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# --- What is served

# Which dcgm-exporter's names and labels to serve: "4.8", "4.9" or both. If empty, a version 2 file
# or the image decides.
compat: ""
# The exporter's version 2 YAML file, as a map. The port, the role and the mounts follow it.
# With `container: true` that mounts the runtime's socket, which is as good as root on the node.
# dcgm-exporter 4.8.4's {enabled, create, name, key, mountPath, data} is taken too.
config: {}
configMap:
  existingName: ""  # a ConfigMap of yours that has the file, instead of `config`
  key: config.yaml
# Flags for the exporter. The chart's own settings are variables, so these add to them or beat them.
arguments: []
# Variables, as in a container's `env`. One that the chart also sets replaces the chart's.
extraEnv: []
# The text of a counters CSV, which takes the place of /etc/dcgm-exporter/default-counters.csv.
customMetrics: ""
# GPUs are called missing if NVML has fewer than this. `all` is those on the PCI bus; "" is off.
expectGpus: all
# A simulated node's name, or the path of a mounted node file, to serve instead of the real GPUs.
simulate: ""
# Find owners from the GPUs' processes too, such as those outside Kubernetes. Needs hostPID.
workloads: false
# The exporter lets go of a node's GPUs while a file named `release` is in this directory there.
releaseFile:
  enabled: false
  directory: /run/nvml-exporter

# Profiling fields before Hopper, and NVSwitches, need a DCGM host engine: give an address, or run the
# sidecar. While it reads the counters, Nsight cannot. See "A DCGM host engine" in docs/install.md.
hostEngine:
  # HOST[:PORT] of the engine on the pod's own node, or unix:///PATH there. $(NODE_IP) is that node.
  address: ""
  sidecar:
    enabled: false  # root with SYS_ADMIN, about 500 MiB on each node, and it holds the GPUs open
    image: nvcr.io/nvidia/cloud-native/dcgm:4.6.0-1-ubuntu24.04
    imagePullPolicy: IfNotPresent
    # No memory limit: reaching it would end the container, and so make the pod unready.
    resources:
      requests:
        cpu: 100m
        memory: 512Mi
    extraEnv: []
    extraVolumeMounts: []
# Estimate engine activity and PCIe and NVLink traffic on GPUs that have no source for them.
estimateProfiling: false

# What the exporter remembers of each GPU's faults and repairs.
state:
  enabled: true
  # hostPath outlives the pod, and emptyDir only its container. auto is hostPath for a pod that has
  # another host path, unless these values say runAsNonRoot.
  volume: auto
  # On the node, with a directory in it for each release. By default it is under kubeletRoot, which
  # is writable even where most of the host is not, as on Talos and Bottlerocket.
  directory: ""
# The text of a policy file, which changes Xids' severities and actions, and the limits on repeats.
policy: ""
# Read Xids and SXids from the kernel's log too. /dev/kmsg makes the container privileged; a log file
# on the node, such as /var/log/kern.log, does not. CAP_SYSLOG is not enough, because the runtime
# bars the device. A user other than root can read it only if kernel.dmesg_restrict is 0.
kernelLog:
  enabled: false
  path: /dev/kmsg
# Publish verdicts as conditions and Events on each Node. See docs/draining.md.
nodeConditions:
  enabled: false
  dryRun: false          # only log what would be written, with no role and no token
  eks: false             # also AcceleratedHardwareReady, on which EKS and Karpenter replace nodes
  admissionPolicy: true  # confine each pod to these conditions on its own Node
  readPods: true         # allow `get` on pods, without which `kubectl describe pod` lacks our Events

kubernetes:
  enabled: true  # pod, namespace and container from the kubelet, whose socket needs uid 0
  enableVirtualGPUs: false
  enablePodLabels: false
  enablePodUID: false
  jobs: false    # find each pod's job, such as its JobSet; this watches the node's pods
  teamLabel: ""  # the pod label that names a job's team; implies jobs
  podLabelAllowlistRegex: []
  rbac:
    create: true  # only what the features that are on need; by default, nothing
kubernetesDRA:
  enabled: false
  adminAccess: false  # get the driver and every GPU through a claim, which reserves none
  rbac:
    create: true
kubeletRoot: /var/lib/kubelet
kubeletPath: ""  # the socket's directory; by default pod-resources under kubeletRoot

# --- How it is reached

service:
  enable: true
  type: ClusterIP
  port: 9400
  address: ":9400"  # where the exporter listens, which decides the container's port
  clusterIP: ""
  internalTrafficPolicy: ""
  annotations: {}
  webReadTimeout: ""
  webWriteTimeout: ""

networkPolicy:
  enabled: false
  # Either list names the peers that may reach the port. They differ when they are empty:
  #   from: []          admits the pods of this namespace
  #   allowedPeers: []  admits nobody
  # With neither, it is the first. But it is the second beside compat "4.9", 4.9's `config` or
  # configMap.existingName.

tlsServerConfig:
  enabled: false
  # The certificate is the first that is given of these three.
  existingSecret: ""
  cert: ""
  key: ""
  autoGenerated: true
  # The keys of the Secret.
  certFilename: tls.crt
  keyFilename: tls.key
  caFilename: ca.crt
  clientAuthType: ""  # VerifyClientCertIfGiven or RequireAndVerifyClientCert
  ca: ""              # who signs clients' certificates; by default the Secret's caFilename
basicAuth:
  users: {}  # name: a password, or its bcrypt hash
rateLimit: {}  # such as {interval: 100ms, burst: 20}

# --- Prometheus and Grafana. A resource whose CRD the cluster lacks is left out.

serviceMonitor:
  enabled: true
  apiVersion: monitoring.coreos.com/v1
  additionalLabels: {}
  interval: 15s
  scrapeTimeout: ""  # by default Prometheus's own, or the interval if that is shorter
  honorLabels: false
  relabelings: []  # docs/alerts.md has those that keep a node's labels when its pod is replaced
  metricRelabelings: []
  # These two replace what the chart works out from tlsServerConfig and basicAuth.
  tlsConfig: {}
  basicAuth: {}
podMonitor:
  enabled: false  # instead of the ServiceMonitor, and with its settings
prometheusRule:
  enabled: true
  additionalLabels: {}  # on top of serviceMonitor's
  runbookBaseUrl: ""    # the URL under which your copy of docs/runbook.md is found
  disabled: []          # names of alerts to leave out
  jobStalled:
    for: 15m
    # Kinds of job that may spin while they wait for requests, and so never raise NvmlJobStalled.
    serverKinds: [Deployment, ReplicaSet, StatefulSet, DaemonSet, LeaderWorkerSet, RayService, systemd]
dashboards:
  enabled: true
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

# --- The pod

nameOverride: ""
fullnameOverride: ""
namespaceOverride: ""
daemonSetAnnotations: {}
podLabels: {}
podAnnotations: {}
serviceAccount:
  create: true
  name: ""
  annotations: {}
  automountServiceAccountToken: null  # by default, only if a feature needs the API server

nodeSelector: {}
affinity: {}
tolerations:
  - {key: nvidia.com/gpu, operator: Exists}
runtimeClassName: ""
priorityClassName: system-node-critical
# For each pod's own memory and utilisation. It also mounts /var/log/containers, read-only, whose
# links name a process's pod.
hostPID: false
hostNetwork: false
rollingUpdate:
  maxUnavailable: 10%  # one at a time would take a large fleet hours
  maxSurge: 0

# No CPU limit: a throttled worker is late, and a late worker looks like a hung GPU.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 768Mi

podSecurityContext: {}
# Unless one of these names a user, it is root with kubernetes.enabled and 65532 without.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
  seccompProfile:
    type: RuntimeDefault

# Unless given a handler, these ask /health, or only connect where a request could be refused.
livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  periodSeconds: 5
  timeoutSeconds: 5
startupProbe: {}  # not needed, as /health does not wait for the driver; {enabled: true} adds one

initContainers: []
extraHostVolumes: []       # {name: NAME, hostPath: PATH}
extraConfigMapVolumes: []  # volumes, as in a pod
extraVolumeMounts: []      # one at a path that the chart also mounts replaces the chart's
