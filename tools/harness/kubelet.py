"""A stand-in for the kubelet's pod-resources socket.

It shares nothing with the exporter's client: it uses another gRPC library, and encodes its replies
directly from the API's field numbers.
"""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc


def encode_field(number: int, content: str | bytes) -> bytes:
    """Encode one length-delimited protobuf field."""
    content = content.encode() if isinstance(content, str) else content
    size, length = len(content), b""
    while size > 0x7F:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def _devices(resource: str, device_id: str) -> bytes:
    return encode_field(1, resource) + encode_field(2, device_id)


def _pod(name: str, namespace: str, holdings: Mapping[str, bytes]) -> bytes:
    """`holdings` has each container's devices or claims, by its name."""
    containers = b"".join(
        encode_field(3, encode_field(1, c) + held) for c, held in holdings.items()
    )
    return encode_field(1, encode_field(1, name) + encode_field(2, namespace) + containers)


def pod(
    name: str,
    *device_ids: str,
    namespace: str = "ml",
    container: str = "main",
    resource: str = "nvidia.com/gpu",
) -> bytes:
    """Encode a pod that has devices from a device plugin."""
    devices = b"".join(encode_field(2, _devices(resource, id_)) for id_ in device_ids)
    return _pod(name, namespace, {container: devices})


def claiming_pod(
    name: str,
    *devices: str,
    namespace: str = "ml",
    container: str = "main",
    sidecars: Sequence[str] = (),
    driver: str = "gpu.nvidia.com",
) -> bytes:
    """Encode a pod with one container that has devices through a DRA claim."""
    pool = encode_field(2, driver) + encode_field(3, "node-a")
    claim = encode_field(2, f"{name}-claim") + encode_field(3, namespace)
    claim += b"".join(encode_field(4, pool + encode_field(4, device)) for device in devices)
    return _pod(name, namespace, {container: encode_field(5, claim)} | dict.fromkeys(sidecars, b""))


class FakeKubelet:
    """A gRPC server on a Unix socket, and its answers, which callers change while it runs."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pods: list[bytes] = []
        self.offered: dict[str, list[str]] = {}  # Each resource has a list of device ids.
        self.refusal: grpc.StatusCode | None = None
        self.lists = 0
        self.answering = threading.Event()
        self.answering.set()
        self._server: grpc.Server | None = None

    def start(self) -> None:
        handlers = {"List": self._list, "GetAllocatableResources": self._allocatable}
        service = grpc.method_handlers_generic_handler(
            "v1.PodResourcesLister",
            {name: grpc.unary_unary_rpc_method_handler(h) for name, h in handlers.items()},
        )
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=[service])
        self._server.add_insecure_port(f"unix://{self.path}")
        self._server.start()

    def stop(self) -> None:
        self.answering.set()
        if self._server:
            self._server.stop(0).wait()
            self._server = None

    def _allocatable(self, _request: bytes, _context: grpc.ServicerContext) -> bytes:
        offers = ((resource, id_) for resource, ids in self.offered.items() for id_ in ids)
        return b"".join(encode_field(1, _devices(*offer)) for offer in offers)

    def _list(self, _request: bytes, context: grpc.ServicerContext) -> bytes:
        self.lists += 1
        self.answering.wait()
        if self.refusal:
            context.abort(self.refusal, "rejected by rate limit")
        return b"".join(self.pods)
