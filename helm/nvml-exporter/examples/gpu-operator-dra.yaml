# Beside the GPU Operator in DRA mode (a GPUCluster), with its own exporter turned off.
# Install this in the Operator's namespace, which must allow admin access:
#   kubectl label namespace gpu-operator resource.kubernetes.io/admin-access=true

# A claim gives the container the driver and the GPUs, so it needs no RuntimeClass.
kubernetesDRA:
  enabled: true
  adminAccess: true

# With these two, the pod leaves a node while its driver changes.
nodeSelector:
  nvidia.com/gpu.deploy.dcgm-exporter-dra: "true"
podLabels:
  app: nvidia-dcgm-exporter-dra
