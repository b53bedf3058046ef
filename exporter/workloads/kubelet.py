"""Which container was given which GPU, from the kubelet's pod-resources socket."""

import time
from typing import Any

from google.protobuf.message import DecodeError
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError

from exporter.threads import in_thread
from exporter.workloads.owners import PodOwner, PodsByUuid
from exporter.workloads.podresources_pb2 import ListPodResourcesRequest, ListPodResourcesResponse
from exporter.workloads.source import SourceError

MAX_REPLY_BYTES = 16 << 20

# For about a second after a restart the kubelet answers that there are no pods at all.
_DOUBT_SECONDS = 3.0


class _Undecoded(CodecBase):
    """Hands replies over as bytes, so that a large one is parsed off the event loop."""

    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> bytes:
        return bytes(message.SerializeToString())

    def decode(self, data: bytes, message_type: Any) -> bytes:
        return data


class Kubelet:
    name = "kubelet"
    advice = (
        "Pod labels need the directory of --pod-resources-kubelet-socket mounted, "
        "and the exporter running as root."
    )
    timeout = 5.0

    def __init__(self, socket_path: str) -> None:
        self._path = socket_path
        self._empty_since: float | None = None

    async def fetch(self, held: PodsByUuid | None) -> PodsByUuid:
        if reply := await self._call("List", ListPodResourcesRequest()):
            self._empty_since = None
            return await in_thread(_owners, reply)
        self._empty_since = self._empty_since or time.monotonic()
        return held if held and time.monotonic() - self._empty_since < _DOUBT_SECONDS else {}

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


def _owners(reply: bytes) -> PodsByUuid:
    try:
        pods = ListPodResourcesResponse.FromString(reply).pod_resources
    except DecodeError as error:
        raise SourceError(f"its reply is not a list of pods: {error}") from error
    holdings = [
        (device_id.partition("::")[0], PodOwner(pod.namespace, pod.name, container.name))
        for pod in pods
        for container in pod.containers
        for devices in container.devices
        if devices.resource_name.startswith("nvidia.com/")
        for device_id in devices.device_ids
    ]
    # The kubelet's order varies. Of those who share a GPU, the first by name always wins.
    return dict(sorted(holdings, reverse=True))
