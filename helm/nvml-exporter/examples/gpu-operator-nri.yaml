# Beside the GPU Operator, installed with dcgmExporter.enabled=false and cdi.nriPluginEnabled=true.
# Install this in the Operator's namespace, since by default the plugin serves no other.

# This mode has no RuntimeClass `nvidia`. The annotation gives the container the driver and the GPUs.
runtimeClassName: ""
podAnnotations:
  nvidia.cdi.k8s.io/container.exporter: management.nvidia.com/gpu=all

# With these two, the pod leaves a node while its driver or its MIG layout changes.
nodeSelector:
  nvidia.com/gpu.deploy.dcgm-exporter: "true"
podLabels:
  app: nvidia-dcgm-exporter
