"""The series that the counters file asks for, and the reason for each one that is absent."""

from collections.abc import Iterator

from exporter.collect.snapshot import GpuSnapshot, Snapshot, State
from exporter.fields import xids
from exporter.fields.field import Field, Kind, Value
from exporter.fields.plan import Plan
from exporter.fields.sources import ERROR, PENDING, REFUSED, Failure, Own
from exporter.metrics.exposition import Family, Labels, gauge
from exporter.metrics.labels import Labeller
from exporter.workloads.owners import PodsByUuid


def families(
    plan: Plan, snapshot: Snapshot, pods: PodsByUuid, labeller: Labeller
) -> Iterator[Family]:
    metrics = {c: Family(c.name, c.kind, c.help) for c in plan.counters if c.kind is not Kind.LABEL}
    unavailable = gauge("nvml_gpu_field_unavailable", "1 for each requested field with no value.")

    for gpu in snapshot.gpus:
        fixed = labeller.gpu(gpu.identity)
        values = {}
        for counter in plan.counters:
            value = _value(counter.field, gpu)
            if isinstance(value, Failure):
                unavailable.add((*fixed, ("field", counter.name), ("reason", value.reason)), 1)
            else:
                values[counter] = value

        described = sorted((c.name, str(v)) for c, v in values.items() if c.kind is Kind.LABEL)
        labels: Labels = (*fixed, *described, *labeller.pod(pods.get(gpu.identity.uuid or "")))
        for counter, value in values.items():
            if counter in metrics and not isinstance(value, str):
                is_xid = counter.field.source is Own.XID_WATCH
                metrics[counter].add(labels + _xid_labels(int(value)) if is_xid else labels, value)

    yield from metrics.values()
    yield unavailable


def _value(field: Field, gpu: GpuSnapshot) -> Value | Failure:
    if field.source not in gpu.answers:
        waiting = gpu.answers or gpu.status.state is State.STARTING
        value: Value | Failure = PENDING if waiting else _why_withdrawn(gpu.status.state)
    else:
        value = field.value(gpu.answers[field.source])
    if field.source is Own.XID_WATCH:
        # An Xid is an event, not a reading, so the last one outlives the GPU that it killed.
        return gpu.last_xid or (value if isinstance(value, Failure) else 0)
    return value


def _why_withdrawn(state: State) -> Failure:
    return REFUSED if state is State.NO_PERMISSION else ERROR


def _xid_labels(code: int) -> Labels:
    return (("err_code", str(code)), ("err_msg", xids.err_msg(code)))
