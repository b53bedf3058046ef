"""This node's pods: what the API server says of them, and the pod of a process.

A pod's cgroup has only ids. The names come from the pod watch, else from the file names in
/var/log/containers, else from /var/log/pods if the pod has one container. Those directories are
looked for under /proc/1/root, and then in our own root. No log is read.
"""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

from exporter.host.procfs import names_in
from exporter.kube.api import Json
from exporter.kube.watch import ObjectList
from exporter.model.workloads import Job, Workload
from exporter.workloads import pod_jobs
from exporter.workloads.process_info import CONTAINER_ID, ProcessInfo

_STATUSES = ("containerStatuses", "initContainerStatuses", "ephemeralContainerStatuses")
_STATIC_UID = "kubernetes.io/config.mirror"

PodNamed: TypeAlias = Callable[[str, str], Workload | None]  # from a pod's UID and a container's id

# systemd's driver writes underscores for dashes, and a static pod's UID has neither.
_POD = r"[/-]pod(?P<uid>[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?"
_RUNTIME = r"(?:(?:cri-containerd|crio|docker)[-:])?"
_IN_POD = re.compile(rf"{_POD}(?:[/:]{_RUNTIME}(?P<container>{CONTAINER_ID})|[/:]|$)")

_NAME = r"[a-z0-9.-]+"
_CONTAINER_LOG = re.compile(rf"({_NAME})_({_NAME})_({_NAME})-{CONTAINER_ID}\.log")
_POD_LOGS = re.compile(rf"({_NAME})_({_NAME})_[0-9a-f-]+")
_REMEMBERED = 1024


class Pod(NamedTuple):
    """The few facts that are kept of one pod."""

    namespace: str
    name: str
    uid: str  # empty unless it is wanted, since some series show it whenever it is known
    cgroup_uid: str  # a static pod runs under another UID than the API shows
    labels: tuple[tuple[str, str], ...]
    containers: Mapping[str, str]  # the runtime's id by name; empty until one has started
    job: Job

    def workload(self, container_id: str) -> Workload | None:
        """The API learns of a container after it starts. Until then only a lone one is certain."""
        names = [name for name, id_ in self.containers.items() if id_ and id_ == container_id]
        names = names or list(self.containers)
        return Workload.of_pod(self.namespace, self.name, names[0]) if len(names) == 1 else None


class Pods(NamedTuple):
    """This node's pods, by both of their keys."""

    by_name: Mapping[tuple[str, str], Pod]
    by_cgroup_uid: Mapping[str, Pod]


class PodDetails(NamedTuple):
    """What the flags ask to be kept of each pod."""

    wants_label: Callable[[str], bool]
    wants_uid: bool = True
    team_label: str | None = None


def listing(node: str, details: PodDetails) -> ObjectList[Pod, Pods]:
    return ObjectList(
        title=f"the pods of node {node}",
        advice="Pod labels, UIDs and jobs need a service account that may list and watch pods.",
        paths=("/api/v1/pods",),
        selector=f"spec.nodeName={node}",
        keep=partial(_pod, details),
        summarise=_index,
    )


def _pod(details: PodDetails, found: Json) -> Pod:
    metadata, status = found["metadata"], found.get("status") or {}
    labels = (metadata.get("labels") or {}).items()
    return Pod(
        metadata["namespace"],
        metadata["name"],
        metadata["uid"] if details.wants_uid else "",
        (metadata.get("annotations") or {}).get(_STATIC_UID, metadata["uid"]),
        tuple(sorted((key, str(value)) for key, value in labels if details.wants_label(key))),
        {
            container["name"]: container.get("containerID", "").rpartition("://")[2]
            for kind in _STATUSES
            for container in status.get(kind) or ()
        },
        pod_jobs.job_of(found, details.team_label),
    )


def _index(pods: Collection[Pod]) -> Pods:
    return Pods(
        {(pod.namespace, pod.name): pod for pod in pods}, {pod.cgroup_uid: pod for pod in pods}
    )


class PodProcesses:
    """Recognises a process in a pod. Owns the names found so far, since its cgroup has only ids."""

    def __init__(self, pod_named: PodNamed, log_directories: Sequence[Path]) -> None:
        self._pod_named, self._log_directories = pod_named, log_directories
        self._named: dict[tuple[str, str], Workload] = {}

    def by_cgroup(self, process: ProcessInfo) -> Workload | None:
        if not (found := process.search(_IN_POD)):
            return None
        ids = (found["uid"].replace("_", "-"), found["container"] or "")
        # Remembered, because a deleted pod's processes can outlast every record of its name.
        pod = self._named.pop(ids, None) or self._pod_named(*ids) or self._from_logs(*ids)
        if pod is None:
            return Workload("kubernetes", ids[0])
        self._named[ids] = pod
        if len(self._named) > _REMEMBERED:
            del self._named[next(iter(self._named))]
        return pod

    def _from_logs(self, uid: str, container_id: str) -> Workload | None:
        for logs in self._log_directories:
            pod = _by_container(logs / "containers", container_id) or _by_uid(logs / "pods", uid)
            if pod:
                return pod
        return None


def _by_container(directory: Path, container_id: str) -> Workload | None:
    for name in names_in(directory):
        if name.endswith(f"-{container_id}.log") and (found := _CONTAINER_LOG.fullmatch(name)):
            return Workload.of_pod(namespace=found[2], pod=found[1], container=found[3])
    return None


def _by_uid(directory: Path, uid: str) -> Workload | None:
    """Only for a pod with one container: nothing here says which of several it is."""
    for name in names_in(directory):
        if name.endswith(f"_{uid}") and (found := _POD_LOGS.fullmatch(name)):
            containers = names_in(directory / name)
            if len(containers) == 1 and re.fullmatch(_NAME, containers[0]):
                return Workload.of_pod(namespace=found[1], pod=found[2], container=containers[0])
    return None
