"""A kubelet's pod-resources socket.

It shares nothing with the exporter's client: another gRPC library, and replies that are encoded
by hand from the API's field numbers.
"""

import threading
from concurrent.futures import ThreadPoolExecutor

import grpc


def _field(number, content):
    content = content.encode() if isinstance(content, str) else content
    size, length = len(content), b""
    while size > 0x7F:
        size, length = size >> 7, length + bytes([size & 0x7F | 0x80])
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def pod(name, *device_ids, namespace="ml", container="main", resource="nvidia.com/gpu"):
    devices = b"".join(_field(2, _field(1, resource) + _field(2, id_)) for id_ in device_ids)
    containers = _field(3, _field(1, container) + devices)
    return _field(1, _field(1, name) + _field(2, namespace) + containers)


def claiming_pod(name, device, pool="node-a", driver="gpu.nvidia.com"):
    resource = _field(4, _field(2, driver) + _field(3, pool) + _field(4, device))
    claim = _field(5, _field(2, f"{name}-claim") + _field(3, "ml") + resource)
    return _field(1, _field(1, name) + _field(2, "ml") + _field(3, _field(1, "main") + claim))


class Kubelet:
    def __init__(self, path):
        self.path = path
        self.pods = []
        self.offered = {}  # device ids, by resource
        self.refusal = None
        self.lists = 0
        self.answering = threading.Event()
        self.answering.set()
        self._server = None

    def start(self):
        handlers = {"List": self._list, "GetAllocatableResources": self._allocatable}
        methods = {name: grpc.unary_unary_rpc_method_handler(h) for name, h in handlers.items()}
        service = grpc.method_handlers_generic_handler("v1.PodResourcesLister", methods)
        self._server = grpc.server(ThreadPoolExecutor(4), handlers=[service])
        self._server.add_insecure_port(f"unix://{self.path}")
        self._server.start()

    def stop(self):
        self.answering.set()
        if self._server:
            self._server.stop(0).wait()
            self._server = None

    def _allocatable(self, _request, _context):
        offers = ((resource, id_) for resource, ids in self.offered.items() for id_ in ids)
        return b"".join(_field(1, _field(1, resource) + _field(2, id_)) for resource, id_ in offers)

    def _list(self, _request, context):
        self.lists += 1
        self.answering.wait()
        if self.refusal:
            context.abort(self.refusal, "rejected by rate limit")
        return b"".join(self.pods)
