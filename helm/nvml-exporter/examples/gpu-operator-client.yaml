# Beside the GPU Operator 26.7 or later, installed with dcgmExporter.enabled=false, in any namespace.
runtimeClassName: nvidia

# The Operator changes this label's value before it unloads a node's driver, and waits until every
# pod that selects on it has left.
nodeSelector:
  nvidia.com/gpu.deploy.client: "true"
