"""Import a library without a part that we never use. Each part would cost a node about 2 MiB."""

import contextlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType


@contextlib.contextmanager
def without_find_library() -> Iterator[None]:
    """NVIDIA's bindings import `ctypes.util.find_library`, and never call it."""
    empty = ModuleType("ctypes.util")
    vars(empty)["find_library"] = None
    sys.modules.setdefault(empty.__name__, empty)
    yield
    if sys.modules[empty.__name__] is empty:
        del sys.modules[empty.__name__]


@contextlib.contextmanager
def without_root_certificates() -> Iterator[None]:
    """aiohttp loads them twice for its client's defaults. The server's clients bring their own."""
    chosen = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    yield
    if chosen is None:
        del os.environ["SSL_CERT_FILE"]
    else:
        os.environ["SSL_CERT_FILE"] = chosen
