"""Which container was given which GPU, from the kubelet's pod-resources socket."""

import asyncio
import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from grpclib.client import Channel, Stream, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError

from exporter.model.workloads import Allocation, Offered, Workload
from exporter.util.threads import in_thread
from exporter.workloads import podresources_pb2 as api
from exporter.workloads.kubernetes import Claim, InUse, PodResources
from exporter.workloads.own_container import OwnContainer
from exporter.workloads.poller import SourceError
from exporter.workloads.slices import DRIVER

MAX_REPLY_BYTES = 16 << 20

# For about a second after a restart the kubelet answers that there are no pods or devices.
_DOUBT_SECONDS = 3.0
# It then learns of its static pods first, and of the others one by one.
_RESTART_SECONDS = 10.0


class _Undecoded(CodecBase):
    """Hands replies over as bytes, so that a large one is parsed off the event loop."""

    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> bytes:
        return bytes(message.SerializeToString())

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


def _limit_reply(stream: Stream[Any, bytes]) -> None:
    """Make the stream refuse a message whose declared length is too large, before it is read.

    grpclib has no setting for this, so the hook is on a private attribute. It reads a message's
    header, and then asks `recv_data` for the whole length that the header declares.
    """
    receive = stream._stream.recv_data

    async def receive_within_limit(size: int) -> bytes:
        if size > MAX_REPLY_BYTES:
            raise SourceError(f"its reply of {size} bytes is larger than 16 MiB")
        return await receive(size)

    stream._stream.recv_data = receive_within_limit  # type: ignore[method-assign]


class _EmptyAnswers:
    """Owns the time since which the answer has been "nothing", which is believed once it lasts."""

    def __init__(self) -> None:
        self._since: float | None = None

    def are_doubtful(self, empty: bool) -> bool:
        now = time.monotonic()
        self._since = (self._since or now) if empty else None
        return self._since is not None and now - self._since < _DOUBT_SECONDS


class Kubelet:
    """Asks the kubelet.

    Owns what shows that it has just restarted, and is not yet to be believed.
    """

    name = "kubelet"
    advice = (
        "If it cannot be reached, mount the directory of --pod-resources-kubelet-socket, "
        "and run the exporter as root."
    )
    timeout = 5.0

    def __init__(
        self,
        socket_path: str,
        resource_names: Collection[str] = (),
        own: OwnContainer | None = None,
    ) -> None:
        """`resource_names` are the GPU resources that are not under nvidia.com/."""
        self._path, self._names, self._own = socket_path, resource_names, own
        self._socket: tuple[int, int] | None = None
        self._settles_at = 0.0
        self._pods, self._devices = _EmptyAnswers(), _EmptyAnswers()
        self._has_offered = False

    async def fetch(self, held: PodResources | None) -> PodResources:
        reply = await self._call("List", api.ListPodResourcesRequest())
        in_use = await in_thread(self._parse, reply)
        restarting = await in_thread(self._has_just_restarted)
        offered = await self._offered(held.offered if held else None)
        if (self._pods.are_doubtful(not reply) or restarting) and held:
            in_use = in_use.filled_from(held.in_use)
        return PodResources(in_use, offered)

    def _has_just_restarted(self) -> bool:
        """It makes a new socket each time, which shows even a restart between two calls."""
        with contextlib.suppress(OSError):
            found = os.stat(self._path)
            before, self._socket = self._socket, (found.st_ino, found.st_mtime_ns)
            if before not in (None, self._socket):
                self._settles_at = time.monotonic() + _RESTART_SECONDS
        return time.monotonic() < self._settles_at

    async def _offered(self, held: Offered | None) -> Offered | None:
        """None if it will not say, which must not cost the pods their labels."""
        try:
            async with asyncio.timeout(self.timeout / 4):
                reply = await self._call(
                    "GetAllocatableResources", api.AllocatableResourcesRequest()
                )
            offered = await in_thread(self._parse_offered, reply)
        except (SourceError, DecodeError, TimeoutError):
            return held if self._devices.are_doubtful(empty=True) else None
        self._has_offered |= bool(offered)
        if self._devices.are_doubtful(not offered) or not self._has_offered:
            return held
        return offered

    async def _call(self, method: str, request: Any) -> bytes:
        # A connection for each call: no state is left to go bad when the kubelet restarts.
        channel = Channel(path=self._path, codec=_Undecoded())
        try:
            path = f"/v1.PodResourcesLister/{method}"
            async with UnaryUnaryMethod(channel, path, type(request), bytes).open() as stream:
                await stream.send_message(request, end=True)
                _limit_reply(stream)
                reply = await stream.recv_message()
        except GRPCError as error:
            raise SourceError(f"{error.status.name}: {error.message}") from error
        except (OSError, StreamTerminatedError) as error:
            raise SourceError(f"{self._path}: {error}") from error
        finally:
            channel.close()
        if reply is None:
            raise SourceError("it ended the call without a reply")
        return reply

    def _gpu_ids(self, devices: Iterable[api.ContainerDevices]) -> Iterator[str]:
        for group in devices:
            if group.resource_name.startswith("nvidia.com/") or group.resource_name in self._names:
                yield from group.device_ids

    def _parse_offered(self, reply: bytes) -> Offered:
        return frozenset(self._gpu_ids(api.AllocatableResourcesResponse.FromString(reply).devices))

    def _parse(self, reply: bytes) -> InUse:
        try:
            pods = api.ListPodResourcesResponse.FromString(reply).pod_resources
        except DecodeError as error:
            raise SourceError(f"its reply is not a list of pods: {error}") from error
        allocations: set[Allocation] = set()
        claims: set[Claim] = set()
        containers: list[Workload] = []
        for pod in pods:
            for container in pod.containers:
                who = Workload.of_pod(pod.namespace, pod.name, container.name)
                containers.append(who)
                allocations.update(Allocation(who, id_) for id_ in self._gpu_ids(container.devices))
                claims.update(_claims(who, container.dynamic_resources))
        equipped = {each.workload for each in allocations} | {each.workload for each in claims}
        has_gpus = {(who.namespace, who.pod): False for who in containers}
        has_gpus |= {(who.namespace, who.pod): True for who in equipped}
        # The exporter claims GPUs only to watch them.
        ours = self._own.among(containers) if self._own else None
        claims = {claim for claim in claims if claim.workload != ours}
        # The kubelet's own order varies.
        return InUse(tuple(sorted(allocations)), tuple(sorted(claims)), has_gpus)


def _claims(who: Workload, claims: Iterable[api.DynamicResource]) -> Iterator[Claim]:
    for claim in claims:
        for part in claim.claim_resources:
            if part.driver_name == DRIVER:
                device = (part.pool_name, part.device_name)
                yield Claim(who, claim.claim_name, claim.claim_namespace, *device)
