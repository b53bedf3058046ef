"""Find libnvidia-ml, load it, and put it beneath the bindings."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import pynvml

from exporter.workers.protocol import Progress

SONAME = "libnvidia-ml.so.1"

# The other calls are on the driver as a whole.
_ON_A_GPU = ("nvmlDevice", "nvmlGpm", "nvmlEventSet")
_DISTRIBUTIONS = [
    f"{prefix}/{directory}"
    for prefix in ("/usr", "")
    for directory in ("lib64", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")
]
DIRECTORIES = (
    *_DISTRIBUTIONS,
    *(f"/run/nvidia/driver{directory}" for directory in _DISTRIBUTIONS),  # GPU Operator
    "/usr/local/nvidia/lib64",  # GKE, in a pod
    "/home/kubernetes/bin/nvidia/lib64",  # GKE, on the host
    "/opt/nvidia/lib64",  # GKE, Ubuntu nodes
    "/usr/local/glibc/usr/lib",  # Talos
    "/usr/local/glibc/lib",
    "/usr/local/lib",
    "/usr/lib/nvidia/tesla",  # Bottlerocket
    "/usr/lib/wsl/lib",  # WSL 2
    "/run/opengl-driver/lib",  # NixOS
)


class Driver(Protocol):
    """The two things that a worker needs from the machine."""

    def load(self) -> Any:
        """The library, or OSError with the reason."""

    def open_control_device(self) -> None:
        """Open and close /dev/nvidiactl, or raise OSError."""


class InstalledDriver:
    """The machine's own driver, at a given path or in one of the usual places."""

    def __init__(self, path: str | None) -> None:
        self._path = path

    def load(self) -> ctypes.CDLL:
        if self._path:
            is_directory = os.path.isdir(self._path)
            return ctypes.CDLL(os.path.join(self._path, SONAME) if is_directory else self._path)
        problem = f"{SONAME} is in none of the usual places"
        for candidate in _candidates():
            try:
                return ctypes.CDLL(candidate)
            except OSError as error:
                if candidate != SONAME:  # it is there, so the loader's reason is worth telling
                    problem = str(error)
        raise OSError(problem)

    def open_control_device(self) -> None:
        os.close(os.open("/dev/nvidiactl", os.O_RDONLY))


def _candidates() -> Iterator[str]:
    """Where to try, in order. CUDA's `stubs` copy loads, but never finds a driver."""
    preferred = _existing(os.environ.get("LD_LIBRARY_PATH", "").split(":"))
    genuine = [path for path in preferred if "stubs" not in os.path.realpath(path).split("/")]
    yield from genuine
    if genuine == preferred:
        yield SONAME  # the loader's own search, which would otherwise find the stub
    yield from _existing(list(DIRECTORIES))


def _existing(directories: list[str]) -> list[str]:
    paths = (os.path.join(directory, SONAME) for directory in directories if directory)
    return [path for path in paths if os.path.exists(path)]


class _LibraryWithProgress:
    """A library whose every call is noted on the progress page."""

    def __init__(self, library: Any, progress: Progress) -> None:
        self._library, self._progress = library, progress
        self.on_peer = False

    def __getattr__(self, name: str) -> Callable[..., int]:
        function, progress, label = getattr(self._library, name), self._progress, name.encode()
        on_a_gpu = name.startswith(_ON_A_GPU)

        def watched(*args: Any) -> int:
            progress.enter(label, on_gpu=on_a_gpu and not self.on_peer)
            try:
                code: int = function(*args)
            finally:
                progress.leave()
            return code

        setattr(self, name, watched)  # so that it is looked up only once
        return watched


def install(library: Any, progress: Progress) -> None:
    """Make the bindings call this library. They would only look for one by its bare name."""
    pynvml.nvmlLib = _LibraryWithProgress(library, progress)


@contextlib.contextmanager
def touching_peer() -> Iterator[None]:
    """Mark the calls in this block, so that another GPU's hang or crash is not blamed on ours."""
    pynvml.nvmlLib.on_peer = True
    try:
        yield
    finally:
        pynvml.nvmlLib.on_peer = False
