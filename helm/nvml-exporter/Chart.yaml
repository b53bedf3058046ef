apiVersion: v2
name: nvml-exporter
description: A Prometheus exporter for NVIDIA GPUs that stays up when a GPU goes bad
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [gpu, nvidia, prometheus, dcgm-exporter]
