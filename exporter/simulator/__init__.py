"""A stand-in for libnvidia-ml, beneath the real bindings and inside the real workers."""
