"""A device plugin that offers the ids it is told to: `device_plugin RESOURCE ID...`."""

import contextlib
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

DIRECTORY = Path("/var/lib/kubelet/device-plugins")


def _message(*fields):
    """Protobuf's encoding of short strings or messages, numbered from 1."""
    contents = [field.encode() if isinstance(field, str) else field for field in fields]
    assert all(len(content) < 0x80 for content in contents)
    return b"".join(bytes([n << 3 | 2, len(c)]) + c for n, c in enumerate(contents, 1))


def _service(device_ids):
    def list_and_watch(_request, context):
        ended = threading.Event()
        if context.add_callback(ended.set):
            yield b"".join(_message(_message(id_, "Healthy")) for id_ in device_ids)
            ended.wait()

    methods = {
        "GetDevicePluginOptions": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "ListAndWatch": grpc.unary_stream_rpc_method_handler(list_and_watch),
        # The kubelet asks for one container at a time, and there is nothing to mount in it.
        "Allocate": grpc.unary_unary_rpc_method_handler(lambda *_: _message(b"")),
    }
    return grpc.method_handlers_generic_handler("v1beta1.DevicePlugin", methods)


def _serve(resource, device_ids):
    """Until a kubelet that is starting deletes the socket, which means "register again"."""
    socket = DIRECTORY / f"{resource.partition('/')[2]}.sock"
    server = grpc.server(ThreadPoolExecutor(4), handlers=[_service(device_ids)])
    server.add_insecure_port(f"unix://{socket}")
    server.start()
    try:
        with grpc.insecure_channel(f"unix://{DIRECTORY}/kubelet.sock") as channel:
            register = channel.unary_unary("/v1beta1.Registration/Register")
            register(_message("v1beta1", socket.name, resource), timeout=20)
        while socket.exists():
            time.sleep(0.1)
    finally:
        server.stop(0).wait()


if __name__ == "__main__":
    DIRECTORY.mkdir(parents=True, exist_ok=True)
    while True:
        with contextlib.suppress(grpc.RpcError):  # no kubelet yet
            _serve(sys.argv[1], sys.argv[2:])
        time.sleep(0.2)
