"""From flags to what is asked of the kubelet and the API server."""

import os
import re
import socket
import warnings
from collections.abc import Callable, Iterator

from exporter.cli.flags import ServeFlags
from exporter.workloads.kubernetes import pods, slices
from exporter.workloads.kubernetes.mirror import Mirror
from exporter.workloads.kubernetes.scheduler import Kubernetes
from exporter.workloads.source import Poller, period_for


def from_flags(flags: ServeFlags) -> Kubernetes:
    from exporter.workloads.kubelet import Kubelet  # gRPC costs memory that others need not pay

    kubelet = Kubelet(flags.pod_resources_kubelet_socket, flags.nvidia_resource_names)
    node, hold = _node_name(), flags.owner_hold
    return Kubernetes(
        Poller(kubelet, period_for(flags.collect_interval), hold),
        Mirror(pods.listing(node, _label_filter(flags)), hold) if _watches_pods(flags) else None,
        Mirror(slices.listing(node), hold) if flags.kubernetes_enable_dra else None,
    )


def doubts(flags: ServeFlags) -> Iterator[str]:
    """Warnings about what dcgm-exporter starts in spite of, so that we must too."""
    needs_api = _watches_pods(flags) or flags.kubernetes_enable_dra
    if flags.kubernetes and needs_api and not os.environ.get("NODE_NAME"):
        yield f"NODE_NAME is not set; taking this node's name in Kubernetes to be {_node_name()}"
    for pattern in flags.kubernetes_pod_label_allowlist_regex:
        if isinstance(error := _compile(pattern), Exception):
            yield f"Skipping {pattern!r} of --kubernetes-pod-label-allowlist-regex: {error}"


def _watches_pods(flags: ServeFlags) -> bool:
    return flags.kubernetes_enable_pod_labels or flags.kubernetes_enable_pod_uid


def _node_name() -> str:
    """Never none: every exporter watching every pod would overwhelm a large cluster."""
    return os.environ.get("NODE_NAME") or socket.gethostname().lower()  # the kubelet's default


def _label_filter(flags: ServeFlags) -> Callable[[str], bool]:
    if not flags.kubernetes_enable_pod_labels:
        return lambda _: False
    compiled = map(_compile, flags.kubernetes_pod_label_allowlist_regex)
    patterns = [pattern for pattern in compiled if isinstance(pattern, re.Pattern)]
    return lambda key: not patterns or any(pattern.search(key) for pattern in patterns)


def _compile(pattern: str) -> re.Pattern[str] | Exception:
    try:
        with warnings.catch_warnings(action="error"):  # Go's [[:alpha:]] would be misread
            return re.compile(pattern)
    except (re.error, Warning, ValueError, OverflowError, RecursionError) as error:
        return error
