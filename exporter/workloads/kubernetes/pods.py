"""The UIDs, labels and container ids of this node's pods."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import NamedTuple

from exporter.apiserver import Json
from exporter.workloads.kubernetes.mirror import Listing
from exporter.workloads.model import Workload

_STATUSES = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_STATIC_UID = "kubernetes.io/config.mirror"


class Pod(NamedTuple):
    namespace: str
    name: str
    uid: str
    cgroup_uid: str  # a static pod runs under another UID than the API shows
    labels: tuple[tuple[str, str], ...]
    containers: Mapping[str, str]  # the runtime's id by name; empty until one has started

    def workload(self, container_id: str) -> Workload | None:
        """The API learns of a container after it starts. Until then only a lone one is certain."""
        names = [name for name, id_ in self.containers.items() if id_ and id_ == container_id]
        names = names or list(self.containers)
        return Workload.of_pod(self.namespace, self.name, names[0]) if len(names) == 1 else None


class Pods(NamedTuple):
    by_name: Mapping[tuple[str, str], Pod]
    by_cgroup_uid: Mapping[str, Pod]


def listing(node: str, wants_label: Callable[[str], bool]) -> Listing[Pod, Pods]:
    return Listing(
        title=f"the pods of node {node}",
        advice="Pod labels and UIDs need a service account token that may list and watch pods.",
        paths=("/api/v1/pods",),
        selector=f"spec.nodeName={node}",
        keep=partial(_pod, wants_label),
        summarise=_index,
    )


def _pod(wants_label: Callable[[str], bool], found: Json) -> Pod:
    metadata, status = found["metadata"], found.get("status") or {}
    labels = metadata.get("labels") or {}
    return Pod(
        metadata["namespace"],
        metadata["name"],
        metadata["uid"],
        (metadata.get("annotations") or {}).get(_STATIC_UID, metadata["uid"]),
        tuple(sorted((key, str(value)) for key, value in labels.items() if wants_label(key))),
        {
            container["name"]: container.get("containerID", "").rpartition("://")[2]
            for kind in _STATUSES
            for container in status.get(kind) or ()
        },
    )


def _index(pods: Collection[Pod]) -> Pods:
    return Pods(
        {(pod.namespace, pod.name): pod for pod in pods}, {pod.cgroup_uid: pod for pod in pods}
    )
