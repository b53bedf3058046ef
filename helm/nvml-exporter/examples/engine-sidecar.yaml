# Profiling before Hopper, from NVIDIA's engine in a second container of the pod. That one is root
# with SYS_ADMIN, takes about 500 MiB, and keeps Nsight from the counters.
# This goes on top of the example for your cluster.
hostEngine:
  sidecar:
    enabled: true
