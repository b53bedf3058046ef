"""Start what is measured: this exporter, nvitop-exporter and nginx, each on a loopback port."""

import contextlib
import gzip
import http.client
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from tools.harness import ROOT
from tools.harness.exporter import COMMAND, environment
from tools.harness.kubelet import FakeKubelet, pod
from tools.harness.nodes import CLibrary, pci_address
from tools.harness.processes import ProcessTree, alive, stopping

PEER_PYTHON = ROOT / "build/peer/bin/python"

_TIMEOUT_SECONDS = 120.0
_OTHER_PCI_DEVICES = 300  # A large server has some hundreds.
# This starts the peer without its address lookup, which connects a UDP socket to an outside host.
_PEER_MAIN = "from nvitop_exporter import cli; cli.get_ip_address = str; cli.main()"
_NGINX = """
daemon off; master_process off; pid {home}/pid; error_log stderr;
events {{}}
http {{
    access_log off; gzip_static on; keepalive_requests 1000000; open_file_cache max=8;
    client_body_temp_path {home}; proxy_temp_path {home}; fastcgi_temp_path {home};
    uwsgi_temp_path {home}; scgi_temp_path {home};
    server {{ listen 127.0.0.1:{port}; root {home}; }}
}}
"""


class MeasuredServer:
    """Any server of /metrics. It holds the process tree, its start time and one open connection.

    Pages are not parsed, so that the client adds as little as possible to what is measured.
    """

    def __init__(self, pid: int, port: int, began: float) -> None:
        self.url = f"http://127.0.0.1:{port}/metrics"
        self.tree, self._began = ProcessTree(pid), began
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=_TIMEOUT_SECONDS)

    @property
    def age(self) -> float:
        return time.monotonic() - self._began

    def scrape(self) -> bytes:
        """Fetch the page as Prometheus does: with gzip, on a connection that stays open."""
        self._connection.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
        return gzip.decompress(self._connection.getresponse().read())

    def await_lines(self, start: str, count: int) -> float:
        """Wait until `count` lines begin with `start`, and return the server's age then."""
        while self.age < _TIMEOUT_SECONDS:
            try:
                if self.scrape().count(f"\n{start}".encode()) >= count:
                    return self.age
            except ConnectionError:
                if not alive(self.tree.root):
                    raise RuntimeError(f"the server for {self.url} has exited") from None
                self._connection.close()
            time.sleep(0.02)
        raise TimeoutError(f"{self.url} never had {count} lines of {start}")


Running: TypeAlias = contextlib.AbstractContextManager[MeasuredServer]


@contextlib.contextmanager
def _running(
    argv: Sequence[object], port: int, env: Mapping[str, object]
) -> Iterator[MeasuredServer]:
    began, quiet = time.monotonic(), subprocess.DEVNULL
    process = subprocess.Popen(
        list(map(str, argv)), env=environment(env), stdin=quiet, stderr=quiet
    )
    with stopping(process):
        yield MeasuredServer(process.pid, port, began)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@dataclass(frozen=True)
class CLibraryNode:
    """GPUs of the C stand-in for NVML, with a PCI bus and a kernel log for exporters to watch."""

    library: CLibrary
    gpus: int
    instances: int  # Each GPU has this many MIG instances.

    @classmethod
    def build(cls, directory: Path, gpus: int, instances: int = 0) -> "CLibraryNode":
        library = CLibrary(directory).build()
        (directory / "kmsg").touch()
        for gpu in range(gpus):
            library.add_pci_device(pci_address(gpu))
        for other in range(_OTHER_PCI_DEVICES):
            library.add_pci_device(f"{1 + other:04x}:00:00.0", vendor="0x8086", driver=None)
        return cls(library, gpus, instances)

    @contextlib.contextmanager
    def kubelet(self, pods: int) -> Iterator[None]:
        """Run a kubelet whose pods share the MIG instances, or the GPUs if there are none."""
        parts = [f"MIG-c0ffee00-{n + 1:04}" for n in range(self.instances)] or ["GPU-c0ffee00-0000"]
        devices = [f"{part}-4000-8000-{gpu:012}" for gpu in range(self.gpus) for part in parts]
        shares = (divmod(number, len(devices)) for number in range(pods))
        kubelet = FakeKubelet(self.library.directory / "kubelet")
        kubelet.pods = [pod(f"job-{at}-{share}", f"{devices[at]}::{share}") for share, at in shares]
        kubelet.start()
        try:
            yield
        finally:
            kubelet.stop()

    @property
    def _env(self) -> dict[str, object]:
        found = {"LD_LIBRARY_PATH": self.library.directory}
        return found | {"FAKE_NVML_GPUS": self.gpus, "FAKE_NVML_MIG": self.instances}

    def nvml_exporter(
        self, interval: float, flags: Sequence[object] = (), env: Mapping[str, object] | None = None
    ) -> Running:
        port, home = _free_port(), self.library.directory
        argv = [*COMMAND, "-a", f"127.0.0.1:{port}", "-c", round(interval * 1000)]
        argv += ["--sysfs", self.library.sysfs, "--kmsg", home / "kmsg", "--state-dir", "off"]
        argv += ["--pod-resources-kubelet-socket", home / "kubelet"] if "-k" in flags else []
        return _running([*argv, *flags], port, {**self._env, **(env or {})})

    def nvitop_exporter(self, interval: float) -> Running:
        port = _free_port()
        argv = [PEER_PYTHON, "-c", _PEER_MAIN, "--hostname", "node-a", "--interval", interval]
        return _running([*argv, "--bind-address", "127.0.0.1", "--port", port], port, self._env)


def nginx(home: Path, page: bytes) -> Running:
    """Start one process that serves these bytes, compressed beforehand as ours are."""
    port = _free_port()
    (home / "metrics.gz").write_bytes(gzip.compress(page, compresslevel=3))
    (home / "nginx.conf").write_text(_NGINX.format(home=home, port=port))
    return _running(["nginx", "-e", "stderr", "-c", home / "nginx.conf"], port, {})
