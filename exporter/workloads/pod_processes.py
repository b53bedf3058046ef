"""The pod of a process. Its cgroup has only ids, so the names come from elsewhere."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from exporter.host.procfs import names_in
from exporter.workloads.clues import CONTAINER_ID, Clues
from exporter.workloads.model import Workload

PodNamed: TypeAlias = Callable[[str, str], Workload | None]  # from a pod's UID and a container's id

# systemd's driver writes underscores for dashes, and a static pod's UID has neither.
_POD = r"[/-]pod(?P<uid>[0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:\.slice)?"
_RUNTIME = r"(?:(?:cri-containerd|crio|docker)[-:])?"
_IN_POD = re.compile(rf"{_POD}(?:[/:]{_RUNTIME}(?P<container>{CONTAINER_ID})|[/:]|$)")

_NAME = r"[a-z0-9.-]+"
_CONTAINER_LOG = re.compile(rf"({_NAME})_({_NAME})_({_NAME})-{CONTAINER_ID}\.log")
_POD_LOGS = re.compile(rf"({_NAME})_({_NAME})_[0-9a-f-]+")
_REMEMBERED = 1024


class PodProcesses:
    def __init__(self, pod_named: PodNamed, log_directories: Sequence[Path]) -> None:
        self._pod_named, self._log_directories = pod_named, log_directories
        self._named: dict[tuple[str, str], Workload] = {}

    def by_cgroup(self, clues: Clues) -> Workload | None:
        if not (found := clues.search(_IN_POD)):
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
