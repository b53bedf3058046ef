# The driver shows a MIG GPU's instances, memory and processes in full only to a monitor, and the
# NVIDIA runtime makes only a privileged container one. It refuses to start a container that has this
# variable and lacks SYS_ADMIN.
securityContext:
  privileged: true
extraEnv:
  - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}

# A MIG layout cannot change while a GPU is open: touch /run/nvml-exporter/release on the node first.
releaseFile:
  enabled: true
