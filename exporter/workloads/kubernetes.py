"""Kubernetes as a scheduler: the kubelet's allocations, and what the API server adds to them.

The kubelet's client is in a module of its own, so that only -k pays for loading gRPC.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from exporter.kube import api
from exporter.kube.watch import ObjectCache
from exporter.model.workloads import Allocation, Job, Offered, Workload
from exporter.util.threads import in_thread
from exporter.workloads.claims import AdminDevices, ClaimReader
from exporter.workloads.pods import Pods
from exporter.workloads.poller import Poller
from exporter.workloads.slices import DRIVER, DraDevice, DraDevices


class Claim(NamedTuple):
    """One device of a DRA claim. Only the NVIDIA driver's ResourceSlices say which GPU it is."""

    workload: Workload
    name: str
    namespace: str
    pool: str
    device: str


class InUse(NamedTuple):
    """The devices that the kubelet has given to containers."""

    allocations: tuple[Allocation, ...]
    claims: tuple[Claim, ...]
    has_gpus: Mapping[tuple[str, str], bool]  # of every pod, by namespace and name

    def filled_from(self, earlier: "InUse") -> "InUse":
        """With the earlier holders of the devices that this answer does not mention."""
        ids = {allocation.device_id for allocation in self.allocations}
        devices = {(claim.pool, claim.device) for claim in self.claims}
        allocations = (a for a in earlier.allocations if a.device_id not in ids)
        claims = (c for c in earlier.claims if (c.pool, c.device) not in devices)
        return InUse(
            tuple(sorted((*self.allocations, *allocations))),
            tuple(sorted((*self.claims, *claims))),
            {**earlier.has_gpus, **self.has_gpus},
        )


class PodResources(NamedTuple):
    """One answer of the kubelet's."""

    in_use: InUse
    offered: Offered | None  # None until it has offered an NVIDIA resource


class Kubernetes:
    """Owns the kubelet's poller, what is known of pods, slices and claims, and their join."""

    def __init__(
        self,
        kubelet: Poller[PodResources],
        pods: ObjectCache[Pods] | None,
        slices: ObjectCache[DraDevices] | None,
    ) -> None:
        self._kubelet, self._pods, self._slices = kubelet, pods, slices
        self._caches = [cache for cache in (pods, slices) if cache]
        self._admin: AdminDevices = {}
        self._made_from: object = None
        self._allocations: tuple[Allocation, ...] = ()

    async def run(self, changed: Callable[[], None]) -> None:
        asked = asyncio.Event()

        def kubelet_was_asked() -> None:
            asked.set()
            changed()

        async with asyncio.TaskGroup() as group:
            group.create_task(self._kubelet.run(kubelet_was_asked))
            if self._slices:
                group.create_task(self._read_claims(asked, changed))
            for cache in self._caches:
                group.create_task(cache.run(changed))

    async def _read_claims(self, asked: asyncio.Event, changed: Callable[[], None]) -> None:
        reader = ClaimReader()
        while await asked.wait():
            asked.clear()
            answer = self._kubelet.current().answer
            names = {(c.namespace, c.name) for c in answer.in_use.claims} if answer else set()
            if (admin := await in_thread(reader.admin_devices, names)) != self._admin:
                self._admin = admin
                changed()

    def allocations(self) -> tuple[Allocation, ...]:
        known = (
            self._kubelet.current().answer,
            self._pods.current() if self._pods else None,
            self._slices.current() if self._slices else None,
            self._admin if self._slices else None,
        )
        if known != self._made_from and (joined := tuple(_join(*known))) != self._allocations:
            self._allocations = joined
        self._made_from = known
        return self._allocations

    def sources(self) -> Mapping[str, bool]:
        sources = {self._kubelet.name: self._kubelet.current().up}
        if self._caches:
            sources[api.SOURCE] = all(cache.up for cache in self._caches)
        return sources

    def offered(self) -> Offered | None:
        answer = self._kubelet.current().answer
        return answer.offered if answer else None

    def has_gpus(self, workload: Workload) -> bool | None:
        answer = self._kubelet.current().answer
        return answer.in_use.has_gpus.get((workload.namespace, workload.pod)) if answer else None

    def described(self, allocation: Allocation) -> Allocation:
        return _described(allocation, self._pods.current() if self._pods else None)

    def job_of(self, workload: Workload) -> Job | None:
        pods = self._pods.current() if self._pods else None
        pod = pods.by_name.get((workload.namespace, workload.pod)) if pods else None
        return pod.job if pod else None

    def may_learn_of(self, workload: Workload) -> bool:
        return bool(self._pods and workload.pod)

    def pod_named(self, uid: str, container_id: str) -> Workload | None:
        """This is safe from any thread."""
        pods = self._pods.current() if self._pods else None
        pod = pods.by_cgroup_uid.get(uid) if pods else None
        return pod.workload(container_id) if pod else None


def _join(
    resources: PodResources | None,
    pods: Pods | None,
    devices: DraDevices | None,
    admin: AdminDevices | None,
) -> Iterator[Allocation]:
    if resources is None:
        return
    claimed = (
        _claimed(claim, (devices or {}).get((claim.pool, claim.device)))
        for claim in resources.in_use.claims
        if admin is None or _holds(claim, admin)
    )
    for allocation in (*resources.in_use.allocations, *claimed):
        yield _described(allocation, pods)


def _holds(claim: Claim, admin: AdminDevices) -> bool:
    """A new claim waits until it has been asked about, or an admin's would open accounts."""
    watched = admin.get((claim.namespace, claim.name))
    return watched is not None and (claim.pool, claim.device) not in watched


def _described(allocation: Allocation, pods: Pods | None) -> Allocation:
    who = allocation.workload
    pod = pods.by_name.get((who.namespace, who.pod)) if pods else None
    return allocation._replace(pod_uid=pod.uid, pod_labels=pod.labels) if pod else allocation


def _claimed(claim: Claim, device: DraDevice | None) -> Allocation:
    if device is None:  # no GPU has this id, so it is counted as unplaced
        return Allocation(claim.workload, f"dra:{claim.pool}/{claim.device}")
    details = {
        "dra_claim_name": claim.name,
        "dra_claim_namespace": claim.namespace,
        "dra_driver_name": DRIVER,
        "dra_pool_name": claim.pool,
        "dra_device_name": claim.device,
    }
    if device.mig_profile is not None:
        details |= {"dra_mig_profile": device.mig_profile, "dra_mig_device_uuid": device.uuid}
    return Allocation(claim.workload, device.uuid, tuple(details.items()))
