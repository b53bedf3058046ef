"""The counters CSV: from bytes to a plan, and on to the page that Prometheus reads."""

import re
from collections.abc import Iterator

from prometheus_client.parser import text_string_to_metric_families

from exporter.fields.catalog import BY_NAME, FIELDS, derived
from exporter.fields.devices import DeviceSelection
from exporter.fields.estimates import Estimates
from exporter.fields.field import MetricType, as_is
from exporter.fields.plan import Plan, parse_plan, plan_from_rows, shipped
from exporter.fields.rows import MAX_ROWS, read_rows
from exporter.metrics import page
from exporter.metrics.exposition import encode
from exporter.metrics.labels import Labeller, SeriesOptions
from exporter.metrics.owner_labels import OwnerLabeller
from exporter.model.gpus import Identity, State, Status
from exporter.model.readings import Reading
from exporter.model.snapshot import EventCounts, GpuSnapshot, Snapshot
from exporter.model.sources import Answer, PartKind, PerLink, Source
from tools.fuzz.targets import FuzzTarget, may_be_refused

_SUGGEST_ONE_IN = 64  # A suggestion costs as much as a hundred other inputs.


def _answers() -> Iterator[tuple[Source, Answer]]:
    """Yield an answer for each source of one plain value. The others' fields are pending."""
    special = {field.source for field in FIELDS if field.pick is not None}
    special |= {field.source for field in FIELDS if field.convert is not as_is}
    for field in FIELDS:
        if field.source not in special:
            value = 'a "b"\\\n' if field.kind is MetricType.LABEL else 7
            yield field.source, {0: value} if isinstance(field.source, PerLink) else value


_GPU = GpuSnapshot(
    Identity(0),
    Status(State.OK),
    EventCounts({}, {}, {}, {}),
    health={},
    watching_xids=True,
    reading=Reading(dict(_answers()), 0, 0),
)
_LABELS = Labeller(host=(), host_name=None, old_names=False, dashed_model=False)
OPTIONS = SeriesOptions(_LABELS, OwnerLabeller(), DeviceSelection(), Estimates(), 300, 300)


def check(data: bytes) -> None:
    rows = list(read_rows(data))
    plan = plan_from_rows(rows)
    judged = sorted([row.line for row in plan.counters] + [row.line for row in plan.skipped])
    within = [row.line for row in rows[:MAX_ROWS]]  # later rows are listed only if they are usable
    assert judged[:MAX_ROWS] == within, "a row was lost"
    assert plan.too_long == (len(rows) > MAX_ROWS)
    assert all(row.explain(suggest=False).isprintable() for row in plan.skipped)
    if plan.counters:
        assert_served(plan)
        assert _meaning(parse_plan(_written(plan), "copy")) == _meaning(plan)
    elif len(data) % _SUGGEST_ONE_IN == 0:
        with may_be_refused():
            parse_plan(data, "file")
            raise AssertionError("a file with no usable row was taken")


def assert_served(plan: Plan) -> None:
    """Check that each row is on the page as it was written, or that the page says why not."""
    text = encode(page.families(plan, Snapshot(None, (_GPU,), ready=True), OPTIONS)).decode()
    families = {family.name: family for family in text_string_to_metric_families(text)}

    def named_in(name: str) -> set[str]:
        samples = families[name].samples if name in families else ()
        return {sample.labels.get("field", "") for sample in samples}

    of_parts = plan.rows_of(*PartKind)  # This node has no switches and no Grace CPUs.
    served = set(re.findall(r"^# TYPE ((?i:dcgm_)\S+)", text, re.MULTILINE))
    assert served <= {row.name for row in plan.counters}
    unused = {row.name for row in plan.skipped} | {row.name for row in of_parts}
    assert named_in("nvml_exporter_counter_skipped") <= unused
    for row in {*plan.counters} - {*of_parts}:
        if row.name in served:
            family = families.get(row.name) or families[row.name.removesuffix("_total")]
            assert family.documentation.split() == row.help.split()
        elif row.kind is not MetricType.LABEL and row.field not in derived.FIELDS:
            assert row.name in named_in("nvml_gpu_field_unavailable")


def _written(plan: Plan) -> bytes:
    """Return the plan as a spreadsheet would save it."""
    quoted = ((row.name, row.kind, row.help.replace('"', '""')) for row in plan.counters)
    return "".join('"{}","{}","{}"\r\n'.format(*cells) for cells in quoted).encode()


def _meaning(plan: Plan) -> list[tuple[str, MetricType, str]]:
    return [(row.name, row.kind, row.help) for row in plan.counters]


TARGET = FuzzTarget(
    check,
    seeds=[
        *shipped("default-counters.csv").read_text().split("\n\n"),
        "",
        "DCGM_EXP_P2P_STATUS, label\nDCGM_FI_DRIVER_VERSION, gauge\ndcgm_gpu_temp, gauge",
        "DCGM_FI_DEV_GPU_TEMP;gauge;C:\\new\rdcgm_fi_dev_gpu_temp\tGauge\rDCGM_FI_DEV_CPU_MODEL",
        '\ufeffsep=,\nField,Type\n"DCGM_FI_DEV_FB_USED",summary,"In\n""MiB""",,\nx"}\\ 1, gauge',
        '"DCGM_FI_DRIVER_VERSION, label";;\nDCGM_EXP_XID_ERRORS_COUNT, gauge\ndcgm_sm_clock,label',
        "dcgm_gpu_temp,gauge,x\n".encode("utf-16-le").decode(),
    ],
    words=[
        *(f"\n{name}, gauge, " for name in sorted(BY_NAME)[::20]),
        *(f"\n{field.names[0]}, gauge" for field in derived.FIELDS),
        *MetricType,
        *("histogram", "type", "DCGM_FI_", "dcgm_", '""', '",', "\r\n", "\\n", "# TYPE "),
        *("\u00a0", "\u200b", "\ufeff", "\u201c", "\u2028", "\x85"),
    ],
)
