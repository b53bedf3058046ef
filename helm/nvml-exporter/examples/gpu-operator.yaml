# Beside the GPU Operator, installed with dcgmExporter.enabled=false.
# Install this in the Operator's namespace. It waits for the pod there and nowhere else.
runtimeClassName: nvidia

# The Operator changes this label's value while it upgrades a node's driver or changes its MIG
# layout. The pod then leaves, which frees the driver, and comes back with the new library.
nodeSelector:
  nvidia.com/gpu.deploy.dcgm-exporter: "true"
# Pods with this label are the ones that it waits for.
podLabels:
  app: nvidia-dcgm-exporter
