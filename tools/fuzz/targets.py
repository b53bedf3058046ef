"""Every fuzz target by name, and the checks that several of them share."""

import contextlib
import pkgutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from exporter.metrics.exposition import encode, gauge
from exporter.util.errors import ConfigError

TARGETS = {
    "counters": "tools.fuzz.counters:TARGET",
    "device-ids": "tools.fuzz.devices:IDS",
    "device-list": "tools.fuzz.devices:LIST",
    "cgroups": "tools.fuzz.processes:TARGET",
    "kernel-log": "tools.fuzz.kernel_log:TARGET",
    "engine-records": "tools.fuzz.host_engine:RECORDS",
    "engine-replies": "tools.fuzz.host_engine:REPLIES",
    "flags": "tools.fuzz.flags:TARGET",
    "durations": "tools.fuzz.flags:DURATIONS",
    "config-file": "tools.fuzz.config_file:TARGET",
    "web-config": "tools.fuzz.web_config:TARGET",
    "state-file": "tools.fuzz.state_file:TARGET",
}


class FuzzTarget(NamedTuple):
    """A check that raises on an input which the parser mishandles, and where fuzzing starts."""

    check: Callable[[bytes], None]
    seeds: Sequence[str | bytes]
    words: Sequence[str | bytes]  # The fuzzer splices these in, since it cannot see into a regex.


def as_bytes(sample: str | bytes) -> bytes:
    return sample.encode() if isinstance(sample, str) else sample


def load(name: str) -> FuzzTarget:
    """Import one target only, since instrumenting all of the exporter takes seconds."""
    target: FuzzTarget = pkgutil.resolve_name(TARGETS[name])
    return target


@contextlib.contextmanager
def may_be_refused(kind: type[Exception] = ConfigError) -> Iterator[None]:
    try:
        yield
    except kind as error:
        if str(error).splitlines() != [str(error)]:
            raise AssertionError("the message is not one line") from error


@contextlib.contextmanager
def file_with(data: bytes) -> Iterator[Path]:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(data)
        yield Path(file.name)


def assert_stays_text(**labels: str) -> None:
    """Check that Prometheus reads back these labels, and no others."""
    # The parser that we check with is quadratic in a value's quotes, which is no fault of ours.
    labels = {name: value[:4096] for name, value in labels.items()}
    page = encode([gauge("x", "").add((), 1, **labels)]).decode()
    [family] = text_string_to_metric_families(page)
    [sample] = family.samples
    assert sample.labels == {name: value for name, value in labels.items() if value}
