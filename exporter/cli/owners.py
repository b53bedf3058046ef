"""From flags to the tracker of workloads, with every source of owners that is on."""

import os
import re
import socket
import ssl
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from exporter.app import OwnerSources
from exporter.cli.flags import ServeFlags
from exporter.cli.node import NodeAccess
from exporter.host.procfs import Procfs
from exporter.kube.watch import ObjectCache
from exporter.model.workloads import Workload
from exporter.util import patterns
from exporter.util.errors import ConfigError
from exporter.workloads import pods, slices
from exporter.workloads.containers import ContainerRuntime
from exporter.workloads.hpc_jobs import HpcJobs, JobFileLimits
from exporter.workloads.http_api import Assignments, PolledScheduler
from exporter.workloads.jobs import JobDirectory
from exporter.workloads.kubernetes import Kubernetes
from exporter.workloads.listed_jobs import ListedJobs
from exporter.workloads.nomad import NomadAgent
from exporter.workloads.own_container import OwnContainer
from exporter.workloads.pods import PodDetails, PodNamed
from exporter.workloads.poller import PolledSource, Poller, period_for
from exporter.workloads.process_owners import OwnerLookup, ProcessOwners, ProcfsOwners
from exporter.workloads.tracker import Scheduler, Tracker

_LONGEST_PERIOD = 15.0


def accounts_for_workloads(flags: ServeFlags) -> bool:
    """Return whether processes are read and nvml_workload_* is served."""
    return bool(flags.kubernetes or flags.workloads or flags.nomad_address)


def from_flags(flags: ServeFlags, access: NodeAccess) -> OwnerSources:
    cluster = _kubernetes(flags) if flags.kubernetes else None
    known: list[Scheduler] = [*([cluster] if cluster else []), *polled_schedulers(flags)]
    accounting, files = accounts_for_workloads(flags), _hpc_jobs(flags)
    if not (accounting or known):
        return OwnerSources(hpc_jobs=files)

    directories: list[JobDirectory] = [
        each for each in known if isinstance(each, Kubernetes | PolledScheduler)
    ]
    slurm = None
    if access.owners and not flags.procfs:
        processes: ProcessOwners = access.owners
        known += [access.owners] if flags.workloads else []
        directories.append(access.owners)
    else:
        processes = _procfs_owners(flags, cluster.pod_named if cluster else lambda *_: None, known)
        directories.append(slurm := processes.slurm)
    listed = None
    if files and accounting:
        listed = ListedJobs(lambda: files.jobs, slurm.find if slurm else lambda _: ())
    lookup = OwnerLookup(processes) if accounting else None
    interval, hold = flags.collect_interval, flags.owner_hold
    tracker = Tracker(known, lookup, interval, hold, cluster, directories, listed)
    return OwnerSources(tracker, cluster, files)


def _hpc_jobs(flags: ServeFlags) -> HpcJobs | None:
    if not (directory := flags.hpc_job_mapping_dir):
        return None
    limits = JobFileLimits(
        flags.hpc_job_mapping_max_file_bytes,
        flags.hpc_job_mapping_max_job_id_bytes,
        flags.hpc_job_mapping_max_jobs_per_file,
    )
    return HpcJobs(directory, limits, period_for(flags.collect_interval), flags.owner_hold)


def _kubernetes(flags: ServeFlags) -> Kubernetes:
    from exporter.workloads.kubelet import Kubelet  # gRPC costs memory that others need not pay

    own = OwnContainer.read(flags.procfs or Path("/proc"))
    kubelet = Kubelet(flags.pod_resources_kubelet_socket, flags.nvidia_resource_names, own)
    node, hold = node_name(), flags.owner_hold
    details = PodDetails(_label_filter(flags), _describes_pods(flags), flags.team_label)
    return Kubernetes(
        Poller(kubelet, period_for(flags.collect_interval), hold),
        ObjectCache(pods.listing(node, details), hold) if _watches_pods(flags) else None,
        ObjectCache(slices.listing(node), hold) if flags.kubernetes_enable_dra else None,
    )


def kubernetes_warnings(flags: ServeFlags) -> Iterator[str]:
    """Yield the mistakes that are only warnings, because dcgm-exporter starts in spite of them."""
    needs_api = flags.kubernetes and (_watches_pods(flags) or flags.kubernetes_enable_dra)
    if (needs_api or flags.node_conditions != "off") and not os.environ.get("NODE_NAME"):
        yield f"NODE_NAME is not set; taking this node's name in Kubernetes to be {node_name()}"
    for pattern in flags.kubernetes_pod_label_allowlist_regex:
        if isinstance(error := _compile(pattern), Exception):
            yield f"Skipping {pattern!r} of --kubernetes-pod-label-allowlist-regex: {error}"


def check_pod_labels(flags: ServeFlags) -> None:
    """Refuse what dcgm-exporter 4.9 refuses, so that no label is published by accident."""
    allowlist = "--kubernetes-pod-label-allowlist-regex"
    if flags.kubernetes_enable_pod_labels and not flags.kubernetes_pod_label_allowlist_regex:
        raise ConfigError(
            f"as in dcgm-exporter 4.9, pod labels need {allowlist} or "
            "sources.kubernetes.pod_labels.allow; '.*' allows all"
        )
    for pattern in flags.kubernetes_pod_label_allowlist_regex:
        if isinstance(error := _compile(pattern), Exception):
            raise ConfigError(f"{pattern!r} of {allowlist} cannot be used: {error}")


def _watches_pods(flags: ServeFlags) -> bool:
    return _describes_pods(flags) or flags.kubernetes_jobs or bool(flags.team_label)


def _describes_pods(flags: ServeFlags) -> bool:
    return flags.kubernetes_enable_pod_labels or flags.kubernetes_enable_pod_uid


def node_name() -> str:
    """There always is one, since every exporter watching every pod would overwhelm a cluster."""
    return os.environ.get("NODE_NAME") or socket.gethostname().lower()  # the kubelet's default


def _label_filter(flags: ServeFlags) -> Callable[[str], bool]:
    if not flags.kubernetes_enable_pod_labels:
        return lambda _: False
    # No allowlist allows every label. One with no usable pattern allows none.
    compiled = map(_compile, flags.kubernetes_pod_label_allowlist_regex or [""])
    allowed = [pattern for pattern in compiled if isinstance(pattern, re.Pattern)]
    return lambda key: any(pattern.search(key) for pattern in allowed)


def _compile(pattern: str) -> re.Pattern[str] | Exception:
    try:
        return patterns.compiled(pattern)
    except ValueError as error:
        return error


def polled_schedulers(flags: ServeFlags) -> list[Scheduler]:
    sources: list[PolledSource[Assignments]] = []
    if flags.nomad_address:
        sources.append(_nomad(flags.nomad_address, flags.team_label))
    if flags.container_labels and flags.container_runtime_socket and not flags.kubernetes:
        sources.append(_container_runtime(flags.container_runtime_socket))
    # Twice an interval, so that a preempted owner is gone within one.
    period = min(max(flags.collect_interval / 2, 0.1), _LONGEST_PERIOD)
    return [PolledScheduler(source, period, flags.owner_hold) for source in sources]


def _procfs_owners(
    flags: ServeFlags, pod_named: PodNamed, others: Iterable[Scheduler]
) -> ProcfsOwners:
    """A process must get the same name as its allocation has from one of the `others`."""
    if flags.procfs and not os.path.isdir(flags.procfs):
        raise ConfigError(f"--procfs: {flags.procfs} is not a directory")
    polled = {each.name: each for each in others if isinstance(each, PolledScheduler)}

    def names(source: str) -> Callable[[str], Workload | None]:
        return polled[source].named if source in polled else lambda _: None

    return ProcfsOwners(
        Procfs(flags.procfs or Path("/proc")),
        pod_named,
        allocation_named=names(NomadAgent.name),
        container_named=names(ContainerRuntime.name),
        trusted=bool(flags.simulate and flags.procfs),
    )


def _container_runtime(socket: str) -> ContainerRuntime:
    if "://" in (path := socket.removeprefix("unix://")):
        raise ConfigError("--container-runtime-socket must be the path of a Unix socket")
    return ContainerRuntime(path)


def _nomad(address: str, team_key: str | None) -> NomadAgent:
    """The variables are those of Nomad's own command line. No error quotes what may be secret."""
    origin = nomad_origin(address)
    token = os.environ.get("NOMAD_TOKEN", "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise ConfigError("NOMAD_TOKEN holds a character that no token has")
    tls = _nomad_tls() if origin.startswith("https:") else None
    server_name = os.environ.get("NOMAD_TLS_SERVER_NAME") or None
    return NomadAgent(origin, token, tls, server_name, team_key)


def nomad_origin(address: str) -> str:
    if not (origin := _origin(address)):
        raise ConfigError("--nomad-address must be http://HOST:PORT or https://HOST:PORT")
    return origin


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
