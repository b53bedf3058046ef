"""Which container was given which GPU, from the kubelet's pod-resources socket."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.message import DecodeError
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError

from exporter.threads import in_thread
from exporter.workloads import podresources_pb2 as api
from exporter.workloads.owners import Allocations, Offered, PodOwner, PodsByUuid
from exporter.workloads.source import SourceError

MAX_REPLY_BYTES = 16 << 20

# For about a second after a restart the kubelet answers that there are no pods or devices.
_DOUBT_SECONDS = 3.0


class _Undecoded(CodecBase):
    """Hands replies over as bytes, so that a large one is parsed off the event loop."""

    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> bytes:
        return bytes(message.SerializeToString())

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class _Doubt:
    """An answer of "nothing" is believed only once it has lasted."""

    def __init__(self) -> None:
        self._since: float | None = None

    def doubts(self, empty: bool) -> bool:
        now = time.monotonic()
        self._since = (self._since or now) if empty else None
        return self._since is not None and now - self._since < _DOUBT_SECONDS


class Kubelet:
    name = "kubelet"
    advice = (
        "Pod labels need the directory of --pod-resources-kubelet-socket mounted, "
        "and the exporter running as root."
    )
    timeout = 5.0

    def __init__(self, socket_path: str) -> None:
        self._path = socket_path
        self._pods, self._devices = _Doubt(), _Doubt()
        self._has_offered = False

    async def fetch(self, held: Allocations | None) -> Allocations:
        reply = await self._call("List", api.ListPodResourcesRequest())
        pods = await in_thread(_owners, reply)
        offered = await self._offered(held.offered if held else None)
        return Allocations(held.pods if self._pods.doubts(not reply) and held else pods, offered)

    async def _offered(self, held: Offered | None) -> Offered | None:
        """None if it will not say, which must not cost the pods their labels."""
        try:
            async with asyncio.timeout(self.timeout / 4):
                reply = await self._call(
                    "GetAllocatableResources", api.AllocatableResourcesRequest()
                )
            devices = api.AllocatableResourcesResponse.FromString(reply).devices
        except (SourceError, DecodeError, TimeoutError):
            return held if self._devices.doubts(empty=True) else None
        offered = frozenset(_nvidia_ids(devices))
        self._has_offered |= bool(offered)
        if self._devices.doubts(not offered) or not self._has_offered:
            return held
        return offered

    async def _call(self, method: str, request: Any) -> bytes:
        # A connection for each call: no state is left to go bad when the kubelet restarts.
        channel = Channel(path=self._path, codec=_Undecoded())
        try:
            path = f"/v1.PodResourcesLister/{method}"
            reply: bytes = await UnaryUnaryMethod(channel, path, type(request), bytes)(request)
        except GRPCError as error:
            raise SourceError(f"{error.status.name}: {error.message}") from error
        except (OSError, StreamTerminatedError) as error:
            raise SourceError(f"{self._path}: {error}") from error
        finally:
            channel.close()
        if len(reply) > MAX_REPLY_BYTES:
            raise SourceError(f"its reply of {len(reply)} bytes is larger than 16 MiB")
        return reply


def _nvidia_ids(devices: Iterable[api.ContainerDevices]) -> Iterator[str]:
    for group in devices:
        if group.resource_name.startswith("nvidia.com/"):
            yield from group.device_ids


def _owners(reply: bytes) -> PodsByUuid:
    try:
        pods = api.ListPodResourcesResponse.FromString(reply).pod_resources
    except DecodeError as error:
        raise SourceError(f"its reply is not a list of pods: {error}") from error
    holdings = [
        (device_id.partition("::")[0], PodOwner(pod.namespace, pod.name, container.name))
        for pod in pods
        for container in pod.containers
        for device_id in _nvidia_ids(container.devices)
    ]
    # The kubelet's order varies. Of those who share a GPU, the first by name always wins.
    return dict(sorted(holdings, reverse=True))
