"""A Nomad device plugin that offers the GPUs whose UUIDs are its arguments."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

_DEVICE_PLUGIN = 3


def _message(*fields):
    """Protobuf, numbered from 1, for small numbers and strings under 16 KiB. A list repeats."""
    encoded = b""
    for number, values in enumerate(fields, 1):
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                encoded += bytes([number << 3, value])
            else:
                raw = value.encode() if isinstance(value, str) else value
                encoded += bytes([number << 3 | 2, len(raw) & 0x7F | 0x80, len(raw) >> 7]) + raw
    return encoded


def _unary(reply):
    return grpc.unary_unary_rpc_method_handler(lambda *_: reply)


def _stream(*replies):
    def send(_request, context):
        context.add_callback((closed := threading.Event()).set)
        yield from replies
        closed.wait()

    return grpc.unary_stream_rpc_method_handler(send)


def _serve(uuids):
    gpus = _message("nvidia", "gpu", "simulated", [_message(uuid, True) for uuid in uuids])
    services = {
        "base.proto.BasePlugin": {
            "PluginInfo": _unary(_message(_DEVICE_PLUGIN, "v0.1.0", "0.1.0", "gpus")),
            "ConfigSchema": _unary(b""),
            "SetConfig": _unary(b""),
        },
        "device.DevicePlugin": {
            "Fingerprint": _stream(_message(gpus)),
            "Reserve": _unary(_message(b"")),
            "Stats": _stream(),
        },
    }
    handlers = [
        grpc.method_handlers_generic_handler(f"hashicorp.nomad.plugins.{name}", methods)
        for name, methods in services.items()
    ]
    server = grpc.server(ThreadPoolExecutor(8), handlers)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"1|2|tcp|127.0.0.1:{port}|grpc", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    _serve(sys.argv[1:])
