"""One look at a node, turned into findings. Only `kubelet` talks to anything."""
