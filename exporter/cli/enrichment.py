"""What `true` and `auto` in the YAML file's `enrichment` ask of the sources that are on."""

import contextlib
import logging
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from exporter.cli import owners
from exporter.cli.flags import ServeFlags
from exporter.kube.api import Api
from exporter.util.errors import ConfigError
from exporter.workloads import slices

log = logging.getLogger(__name__)

REQUIRED_SECONDS = 60.0
_RETRY_SECONDS = 0.5
_CONNECT_SECONDS = 5.0

# Most nodes have neither. A missing kubelet is a fault, since it is on only where it is expected.
_OPTIONAL = {"container": "container_runtime", "hpc_jobs": "hpc_job_mapping"}


def optional_sources(modes: Mapping[str, str]) -> frozenset[str]:
    """Return the `source` labels that are served only once the source has been up."""
    return frozenset(label for source, label in _OPTIONAL.items() if modes.get(source) == "auto")


def await_required(
    flags: ServeFlags, modes: Mapping[str, str], seconds: float = REQUIRED_SECONDS
) -> None:
    """Raise ConfigError unless each source that is `true` can be used within that time."""
    deadline = time.monotonic() + seconds
    for source, place, probe in _probes(flags):
        if modes.get(source) != "true" or not (why := _failure(probe)):
            continue
        log.warning("Waiting for %s, since enrichment has '%s: true': %s", place, source, why)
        while why := _failure(probe):
            if time.monotonic() >= deadline:
                raise ConfigError(
                    f"enrichment has '{source}: true', and {place} cannot be used after "
                    f"{seconds:g} s: {why}"
                )
            time.sleep(_RETRY_SECONDS)


def _probes(flags: ServeFlags) -> Iterator[tuple[str, str, Callable[[], object]]]:
    kubelet, runtime = flags.pod_resources_kubelet_socket, flags.container_runtime_socket
    if flags.kubernetes:
        yield "kubernetes", kubelet, partial(_connect, kubelet)
        yield "dra", "the API server", _list_slices
    elif runtime:
        yield "container", runtime, partial(_connect, runtime)
    if directory := flags.hpc_job_mapping_dir:
        yield "hpc_jobs", str(directory), partial(os.listdir, directory)


def _failure(probe: Callable[[], object]) -> str | None:
    try:
        probe()
    except Exception as error:  # the Kubernetes client raises many kinds
        return str(error) or repr(error)
    return None


def _connect(path: str) -> None:
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(_CONNECT_SECONDS)
        client.connect(path.removeprefix("unix://"))


def _list_slices() -> None:
    with contextlib.closing(Api()) as api:
        slices.listing(owners.node_name()).read(api)
