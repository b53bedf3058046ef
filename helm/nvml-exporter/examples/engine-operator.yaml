# Profiling before Hopper, from the engine of a GPU Operator that has dcgm.enabled=true.
# This goes on top of the example for your cluster. The Service leads to the pod's own node.
hostEngine:
  address: nvidia-dcgm.gpu-operator.svc:5555
