"""The body of /api/v1/gpus. docs/web.md describes it."""

import json
from collections.abc import Iterator
from typing import Any, TypeAlias

from exporter import __version__
from exporter.fields.xids import describe
from exporter.health import advice
from exporter.health.node import why_unknown
from exporter.health.readings import vitals_of
from exporter.metrics.labels import SeriesOptions
from exporter.model import device_ids
from exporter.model.gpus import Identity
from exporter.model.readings import Vitals
from exporter.model.snapshot import ChartPoint, GpuSnapshot, LogEvent, Snapshot
from exporter.model.verdicts import Advice, Level, Verdict, gravest
from exporter.model.workloads import WorkloadReport

JsonObject: TypeAlias = dict[str, Any]

_LEVELS = [level.name.lower() for level in Level]


def encode(snapshot: Snapshot, options: SeriesOptions) -> bytes:
    about = {
        "version": __version__,
        "host": options.labels.host_name,
        "simulated": options.simulated,
    }
    return json.dumps(about | _node(snapshot), separators=(",", ":")).encode()


def _node(snapshot: Snapshot) -> JsonObject:
    counts, offered = snapshot.counts, None
    if snapshot.offered is not None:
        offered, total = device_ids.offered(snapshot.offered, snapshot.every_gpu)
        counts = counts | {"kubelet": total}

    gpus = []
    for gpu in snapshot.every_gpu:
        allocatable = None
        if offered is not None and gpu.identity.uuid:
            allocatable = gpu.identity.number in offered
        gpus.append(
            _gpu(gpu) | {"allocatable": allocatable, "owners": [*_owners(gpu, snapshot.workloads)]}
        )
    return {
        "ready": snapshot.ready,
        "boot_id": snapshot.boot_id,
        "unknown": (unknown := why_unknown(snapshot)) and unknown._asdict(),
        "driver": _driver(snapshot),
        "counts": counts,
        "sources": dict(snapshot.sources),
        "findings": _findings(snapshot),
        "gpus": gpus,
        "events": [_event(event) for event in reversed(snapshot.events)],
    }


def _owners(gpu: GpuSnapshot, report: WorkloadReport) -> Iterator[JsonObject]:
    holdings = report.holdings
    slots = [slot for slot in holdings if slot.gpu == gpu.identity.key]
    for slot in sorted(slots, key=lambda slot: -1 if slot.instance is None else slot.instance):
        for holding in (each for each in holdings[slot] if not each.nested):
            job = report.jobs.get(holding.workload)
            known = holding.workload._asdict() | {
                **(job._asdict() if job else {}),
                "instance": slot.instance,
                "memory_used_bytes": holding.memory_bytes,
                "sm_utilization_ratio": holding.sm_ratio,
                "idle": holding.idle,
            }
            yield {name: value for name, value in known.items() if value not in (None, "")}


def _driver(snapshot: Snapshot) -> JsonObject:
    fault = snapshot.fault
    error = fault and {**fault._asdict(), "advice": advice.FOR_DRIVER.get(fault.reason, "")}
    return {"up": fault is None, "version": snapshot.driver_version, "error": error}


def _findings(snapshot: Snapshot) -> list[JsonObject]:
    """The advice on each GPU that does not pass, from the gravest down."""
    found = [(gpu, whole) for gpu in snapshot.every_gpu if (whole := advice.on(gpu))]
    found.sort(key=lambda pair: _as_verdict(pair[1]).gravity, reverse=True)
    return [
        _which(gpu.identity) | _verdict(gpu, _as_verdict(whole)) | {"jobs": whole.jobs}
        for gpu, whole in found
    ]


def _as_verdict(whole: Advice) -> Verdict:
    return Verdict(whole.level, whole.reason, whole.cause, whole.action)


def _gpu(gpu: GpuSnapshot) -> JsonObject:
    worst = gravest(gpu.health.values())
    vitals = gpu.vitals
    now = ChartPoint(
        0, vitals.utilisation, vitals.memory_used_mib, vitals.watts, vitals.temperature
    )
    points = [_readings(point) for point in gpu.chart]
    return {
        **_which(gpu.identity),
        "uuid": gpu.identity.uuid,
        "model": gpu.identity.model,
        "state": gpu.status.state,
        "detail": gpu.status.detail,
        "slow": gpu.slow,
        "readings_taken": gpu.readings,
        "waiting": gpu.waiting,
        "check_errors": dict(gpu.check_errors),
        "last_success": gpu.last_success and round(gpu.last_success, 3),
        "verdict": worst and _verdict(gpu, worst),
        "checks": {check: _verdict(gpu, verdict) for check, verdict in gpu.health.items()},
        "readings": _readings(now) | _memory(vitals),
        "chart": {
            "time": [round(point.time, 3) for point in gpu.chart],
            **{name: [point[name] for point in points] for name in _readings(now)},
        },
        "instances": [
            {"id": part.id, "profile": part.profile, **_memory(vitals_of(part.answers))}
            for part in sorted(gpu.instances, key=lambda part: part.id)
        ],
        "history": [entry._asdict() for entry in reversed(gpu.journal)],
        "xids": [
            {
                **xid._asdict(),
                "name": describe(xid.code).name,
                "count": count.times,
                "time": round(count.latest, 3),
            }
            for xid, count in reversed(gpu.past.xids.items())
        ],
    }


def _verdict(gpu: GpuSnapshot, verdict: Verdict) -> JsonObject:
    what_to_do = advice.for_verdict(gpu, verdict)
    return verdict._asdict() | {"level": _LEVELS[verdict.level], "advice": what_to_do}


def _event(event: LogEvent) -> JsonObject:
    return {
        "time": round(event.time, 3),
        "level": "info" if event.level is Level.PASS else _LEVELS[event.level],
        **_which(event.gpu or Identity(None)),
        "text": event.text,
    }


def _which(identity: Identity) -> JsonObject:
    return {"gpu": identity.number, "pci_bus_id": identity.bus_id}


def _readings(point: ChartPoint) -> JsonObject:
    return {
        "utilization_ratio": None if point.utilisation is None else point.utilisation / 100,
        "memory_used_bytes": _bytes(point.memory_used_mib),
        "power_watts": point.watts,
        "temperature_celsius": point.temperature,
    }


def _memory(vitals: Vitals) -> JsonObject:
    return {
        "memory_used_bytes": _bytes(vitals.memory_used_mib),
        "memory_total_bytes": _bytes(vitals.memory_total_mib),
    }


def _bytes(mib: int | None) -> int | None:
    return None if mib is None else mib * 2**20
