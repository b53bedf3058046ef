"""Kubernetes as a scheduler: the kubelet's allocations, and what the API server adds to them."""
