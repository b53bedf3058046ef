"""The state file: whatever is accepted must be fit to start from, to serve and to save again.

Changing bytes at random seldom leaves JSON of the right shape. So an input that does not begin
with a brace is a list of edits to the sample, each a line with the number of a value and its JSON.
"""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from exporter.collect.collector import Collector
from exporter.collect.settings import CollectSettings, Timing
from exporter.doctor import vendor_report
from exporter.fields.plan import parse_plan
from exporter.metrics import page
from exporter.metrics.exposition import encode
from exporter.model.verdicts import Happening
from exporter.state.keeper import StateNews
from exporter.state.memory import NewerFormatError, NodeMemory, decode
from exporter.util import typed_json
from exporter.web.status import report
from exporter.workers.pool import Worker, WorkerPool
from exporter.workers.protocol import Job, LibraryChoice
from tools.fuzz.counters import OPTIONS
from tools.fuzz.targets import FuzzTarget

_SAMPLE = Path(__file__).with_name("state.json").read_bytes()
_PLAN = parse_plan(b"DCGM_FI_DEV_XID_ERRORS,gauge,\nDCGM_EXP_GPU_HEALTH_STATUS,gauge,", "plan")
_SETTINGS = CollectSettings(Timing(30, 5, 30, 30), kernel_log=Path("/dev/kmsg"))


class _NoProcesses(WorkerPool):
    """Its workers never start, so the collector has only the file to go by."""

    def __init__(self) -> None:
        super().__init__("", LibraryChoice())

    def spawn(self, job: Job) -> Worker:
        return Worker(self._deliver)


def check(data: bytes) -> None:
    try:
        memory = decode(data if data.startswith(b"{") else _edited(data))
    except (ValueError, NewerFormatError):
        return
    assert decode(typed_json.encode(memory)) == memory
    about = {"host": "", "time": 0, "source": "", "simulated": False}
    "\n".join(vendor_report.text(vendor_report.document(memory, None, _SETTINGS.policy, **about)))
    for boot_id in (memory.boot_id, "another boot"):
        _start_from(memory, boot_id)


def _start_from(memory: NodeMemory, boot_id: str | None) -> None:
    collector = Collector(_NoProcesses(), _SETTINGS, 0, in_container=False)
    collector.remembering.take(StateNews(boot_id, memory, {}, None, False, None), 0)
    collector.step(0, has_news=True)
    served = encode(page.families(_PLAN, collector.snapshot, OPTIONS)).decode()
    series = [
        (sample.name, *sorted(sample.labels.items()))
        for family in text_string_to_metric_families(served)
        for sample in family.samples
    ]
    assert len(set(series)) == len(series), "a series is served twice"
    json.loads(report.encode(collector.snapshot, OPTIONS))
    decode(typed_json.encode(collector.remembering.memory()))


def _edited(edits: bytes) -> bytes:
    document = json.loads(_SAMPLE)
    places = list(_places(document))
    for number, value in re.findall(rb"^(\d{1,4}) (.*)", edits, re.MULTILINE):
        parent, key = places[int(number) % len(places)]
        with contextlib.suppress(ValueError, RecursionError):
            parent[key] = json.loads(value)
    return json.dumps(document).encode()


def _places(parent: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each value in a JSON document as its container and its key there."""
    for key in parent if isinstance(parent, dict) else range(len(parent)):
        yield parent, key
        if isinstance(parent[key], dict | list):
            yield from _places(parent[key])


_VALUES = [
    *("null", "true", "-1", "0", "2", "79", "1e18", "NaN", "[]", "{}", '""', '"\\ud800"'),
    *('"a\\n\\"b"', '"00000000:18:00.0"', '"GPU-9aedcdce-47e1-5933-80f2-6929a5853701"'),
    *(f'"{kind}"' for kind in Happening),
]
TARGET = FuzzTarget(
    check,
    seeds=[
        "",
        '{"version": 2}',
        *(f"{number} {_VALUES[number % len(_VALUES)]}\n" for number in range(0, 160, 3)),
    ],
    words=[f" {value}\n" for value in _VALUES],
)
