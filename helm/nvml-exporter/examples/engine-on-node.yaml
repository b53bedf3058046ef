# Profiling before Hopper, from an engine that already listens on each node's own address.
# This goes on top of the example for your cluster.
hostEngine:
  address: $(NODE_IP)
