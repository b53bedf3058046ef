"""Fill a real Prometheus with the fleet's history, by remote write, and keep its blocks."""

import contextlib
import json
import struct
import tempfile
import urllib.request
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from tests.e2e.conftest import Prometheus
from tools.benchmarks.fleet import samples, schedule, template
from tools.benchmarks.fleet.schedule import INTERVAL, MINUTE, SCRAPES
from tools.harness import ROOT
from tools.harness.kubelet import encode_field
from tools.harness.processes import stopping
from tools.harness.scrape import Labels

_RULES = ROOT / "helm/nvml-exporter/files/rules.yml"
_RULES_EVERY = MINUTE  # Prometheus's default
_PART = 30 * MINUTE  # Prometheus refuses a sample that is an hour older than its newest.
_SERIES_AT_ONCE = 2000
_STALE = struct.pack("<Q", 0x7FF0000000000002)  # the value that ends a series
_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def rules() -> list[dict[str, Any]]:
    groups = yaml.safe_load(_RULES.read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


@contextlib.contextmanager
def serving(directory: Path, *flags: str) -> Iterator[Prometheus]:
    """Run a Prometheus on `directory`/tsdb, which scrapes nothing and evaluates no rule."""
    server = Prometheus(directory, [], *flags)
    with stopping(server.process):
        server.await_ready()
        yield server


def build(blocks: Path) -> None:
    with tempfile.TemporaryDirectory(dir=blocks.parent) as name:
        scratch = Path(name)
        fleet = samples.of_fleet(template.scrape(scratch))
        series = [(_encode_labels(labels), curve) for labels, curve in fleet]
        flags = "--web.enable-remote-write-receiver", "--web.enable-admin-api"
        with serving(scratch, *flags) as server:
            for first in range(0, SCRAPES, _PART):
                _scrape(server, series, part := range(first, first + _PART))
                _record(server, part[_RULES_EVERY - 1 :: _RULES_EVERY])
            snapshot = json.loads(_post(server, "admin/tsdb/snapshot"))["data"]["name"]
            (scratch / "tsdb/snapshots" / snapshot).rename(blocks)


def _scrape(server: Prometheus, series: list[tuple[bytes, samples.Curve]], part: range) -> None:
    @cache
    def encoded(curve: samples.Curve) -> bytes:
        return _encode_samples(curve.samples(range(part.start - 1, part.stop)), part)

    _write(server, ((labels, encoded(curve)) for labels, curve in series))


def _record(server: Prometheus, part: range) -> None:
    """Store what each recording rule gives at these times, in the order of the file."""
    start, end = schedule.seconds(part[0] - part.step), schedule.seconds(part[-1])
    scrapes = {schedule.seconds(scrape): scrape for scrape in (part[0] - part.step, *part)}

    def recorded(name: str, query: str) -> Iterator[tuple[bytes, bytes]]:
        found = server.api("query_range", query=query, start=start, end=end, step=step)
        for series in found["result"]:
            values = {scrapes[time]: float(value) for time, value in series["values"]}
            labels = series["metric"] | {"__name__": name}
            yield _encode_labels(labels), _encode_samples(values, part)

    step = part.step * INTERVAL
    for rule in rules():
        if "record" in rule:
            _write(server, recorded(rule["record"], rule["expr"]))


def _write(server: Prometheus, series: Iterable[tuple[bytes, bytes]]) -> None:
    encoded = (encode_field(1, labels + values) for labels, values in series if values)
    while request := b"".join(islice(encoded, _SERIES_AT_ONCE)):
        # The body must be in Snappy's format, which can also hold bytes as they are.
        size = len(request)
        _post(server, "write", _varint(size) + b"\xfc" + struct.pack("<I", size - 1) + request)


def _post(server: Prometheus, route: str, body: bytes = b"") -> bytes:
    headers = {"Content-Type": "application/x-protobuf"}
    request = urllib.request.Request(f"{server.url}/api/v1/{route}", body, headers)
    with _NO_PROXY.open(request) as reply:
        return bytes(reply.read())


def _encode_labels(labels: Labels) -> bytes:
    return b"".join(_encode_label(*pair) for pair in sorted(labels.items()))


@cache
def _encode_label(name: str, value: str) -> bytes:
    return encode_field(1, encode_field(1, name) + encode_field(2, value))


def _encode_samples(values: Mapping[int, float], scrapes: range) -> bytes:
    """Encode the values at these scrapes, and mark the series stale where one is first missing."""
    return b"".join(
        _encode_sample(scrape, values.get(scrape))
        for scrape in scrapes
        if scrape in values or scrape - scrapes.step in values
    )


@lru_cache(maxsize=100_000)
def _encode_sample(scrape: int, value: float | None) -> bytes:
    double = _STALE if value is None else struct.pack("<d", value)
    return encode_field(2, b"\x09" + double + b"\x10" + _varint(1000 * schedule.seconds(scrape)))


def _varint(number: int) -> bytes:
    more, low = divmod(number, 0x80)
    return bytes([low | 0x80]) + _varint(more) if more else bytes([low])
