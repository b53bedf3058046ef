"""A Prometheus exporter for NVIDIA GPUs that reads NVML directly."""

__version__ = "0.1.0"
