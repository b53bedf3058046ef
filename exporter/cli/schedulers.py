"""The schedulers that the flags ask for, other than the kubelet."""

import os
import re
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from exporter.cli.flags import ServeFlags
from exporter.errors import ConfigError
from exporter.host.procfs import Procfs
from exporter.workloads.containers import ContainerRuntime
from exporter.workloads.http_api import Listing, PolledScheduler
from exporter.workloads.model import ProcessOwners, Scheduler, Workload
from exporter.workloads.nomad import NomadAgent
from exporter.workloads.pod_processes import PodNamed
from exporter.workloads.processes import Processes
from exporter.workloads.source import Source

_LONGEST_PERIOD = 15.0


def schedulers(flags: ServeFlags) -> list[Scheduler]:
    sources: list[Source[Listing]] = []
    if flags.nomad_address:
        sources.append(_nomad(flags.nomad_address))
    if flags.container_labels and not flags.kubernetes:
        sources.append(_container_runtime(flags.container_runtime_socket))
    # Twice an interval, so that a preempted owner is gone within one.
    period = min(max(flags.collect_interval / 2, 0.1), _LONGEST_PERIOD)
    return [PolledScheduler(source, period, flags.owner_hold) for source in sources]


def process_owners(
    flags: ServeFlags, pod_named: PodNamed, others: Iterable[Scheduler] = ()
) -> ProcessOwners:
    """`others` are those of `schedulers`, whose names their processes must have too."""
    if flags.procfs and not os.path.isdir(flags.procfs):
        raise ConfigError(f"--procfs: {flags.procfs} is not a directory")
    polled = {each.name: each for each in others if isinstance(each, PolledScheduler)}

    def names(source: str) -> Callable[[str], Workload | None]:
        return polled[source].named if source in polled else lambda _: None

    return Processes(
        Procfs(flags.procfs or Path("/proc")),
        pod_named,
        allocation_named=names(NomadAgent.name),
        container_named=names(ContainerRuntime.name),
        trusted=bool(flags.simulate and flags.procfs),
    )


def _container_runtime(socket: str | None) -> ContainerRuntime:
    if not socket:
        raise ConfigError(
            "--container-labels needs --container-runtime-socket, such as /var/run/docker.sock"
        )
    if "://" in (path := socket.removeprefix("unix://")):
        raise ConfigError("--container-runtime-socket must be the path of a Unix socket")
    return ContainerRuntime(path)


def _nomad(address: str) -> NomadAgent:
    """The variables are those of Nomad's own command line. No error quotes what may be secret."""
    if not (origin := _origin(address)):
        raise ConfigError("--nomad-address must be http://HOST:PORT or https://HOST:PORT")
    token = os.environ.get("NOMAD_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ConfigError("NOMAD_TOKEN holds a character that no token has")
    tls = _nomad_tls() if origin.startswith("https:") else None
    return NomadAgent(origin, token, tls, os.environ.get("NOMAD_TLS_SERVER_NAME") or None)


def _origin(address: str) -> str | None:
    try:
        url = urlsplit(address)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return None
    more = "@" in url.netloc or url.path.strip("/") or url.query or url.fragment
    return f"{url.scheme}://{url.netloc}" if usable and not more else None


def _nomad_tls() -> ssl.SSLContext:
    culprit = "NOMAD_CACERT"
    try:
        context = ssl.create_default_context(cafile=os.environ.get(culprit) or None)
        culprit = "NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY"
        if certificate := os.environ.get("NOMAD_CLIENT_CERT"):
            key = os.environ.get("NOMAD_CLIENT_KEY") or None
            context.load_cert_chain(certificate, key, password="")  # or OpenSSL would prompt
    except OSError as error:
        raise ConfigError(f"{culprit} cannot be used: {error}") from error
    return context
