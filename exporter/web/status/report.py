"""The body of /api/v1/gpus. docs/web.md describes it."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from exporter import __version__
from exporter.fields.catalog import BY_NAME
from exporter.fields.xids import describe, is_jobs_own
from exporter.health import advice, journal
from exporter.health.node import why_unknown
from exporter.health.readings import vitals_of
from exporter.metrics.labels import SeriesOptions
from exporter.model import device_ids
from exporter.model.gpus import Identity
from exporter.model.readings import MigInstance, Vitals
from exporter.model.snapshot import ChartPoint, GpuSnapshot, LogEvent, Snapshot
from exporter.model.sources import PENDING, Failure
from exporter.model.verdicts import Advice, Level, Verdict, gravest
from exporter.model.workloads import Workload, WorkloadReport

JsonObject: TypeAlias = dict[str, Any]

_LEVELS = [level.name.lower() for level in Level]
_ACTIVE = BY_NAME["DCGM_FI_PROF_GR_ENGINE_ACTIVE"]
_STEP_NUMBER = re.compile(r"(?:^|(?<=\.) )\d+\. ")


def encode(snapshot: Snapshot, options: SeriesOptions) -> bytes:
    about = {
        "version": __version__,
        "host": options.labels.host_name,
        "simulated": options.simulated,
        "finds_owners": options.workloads,
    }
    return json.dumps(about | _node(snapshot), separators=(",", ":")).encode()


def _node(snapshot: Snapshot) -> JsonObject:
    counts, offered = snapshot.counts, None
    if snapshot.offered is not None:
        offered, total = device_ids.offered(snapshot.offered, snapshot.every_gpu)
        counts = {**counts, "kubelet": total}

    gpus = []
    for gpu in snapshot.every_gpu:
        allocatable = None
        if offered is not None and gpu.identity.uuid:
            allocatable = gpu.identity.number in offered
        about = {"allocatable": allocatable, "stands_for": snapshot.stands_for(gpu)}
        gpus.append(_gpu(gpu) | about | _holders(gpu, snapshot))
    return {
        "started": _time(snapshot.started),
        "ready": snapshot.ready,
        "boot_id": snapshot.boot_id,
        "unknown": (unknown := why_unknown(snapshot)) and unknown._asdict(),
        "driver": _driver(snapshot),
        "counts": counts,
        "sources": dict(snapshot.sources),
        "findings": _findings(snapshot),
        "gpus": gpus,
        "events": [_event(event) for event in sorted(snapshot.events, key=lambda e: e.time)[::-1]],
    }


def _holders(gpu: GpuSnapshot, snapshot: Snapshot) -> JsonObject:
    key, report = gpu.identity.key, snapshot.workloads
    return {
        "owners": [*_owners(gpu, report)],
        "last_owners": [_known(_who(each, report)) for each in report.last_holders.get(key, ())],
        "hpc_jobs": [
            {"id": job, "instance": slot.instance}
            for slot, jobs in snapshot.hpc_jobs.items()
            for job in jobs
            if slot.gpu == key
        ],
    }


def _owners(gpu: GpuSnapshot, report: WorkloadReport) -> Iterator[JsonObject]:
    holdings = report.holdings
    slots = [slot for slot in holdings if slot.gpu == gpu.identity.key]
    for slot in sorted(slots, key=lambda slot: -1 if slot.instance is None else slot.instance):
        for holding in (each for each in holdings[slot] if not each.nested):
            use = {
                "instance": slot.instance,
                "memory_used_bytes": holding.memory_bytes,
                "sm_utilization_ratio": holding.sm_ratio,
                "idle": holding.idle,
            }
            spell = report.spells.get((slot, holding.workload))
            if spell and holding.idle is not None:
                use["stalled_seconds" if spell.stalled else "idle_seconds"] = round(
                    spell.seconds, 1
                )
            yield _known(_who(holding.workload, report) | use)


def _who(workload: Workload, report: WorkloadReport) -> JsonObject:
    job = report.jobs.get(workload)
    return workload._asdict() | (job._asdict() if job else {})


def _known(facts: JsonObject) -> JsonObject:
    return {name: value for name, value in facts.items() if value not in (None, "")}


def _driver(snapshot: Snapshot) -> JsonObject:
    fault, version = snapshot.fault, snapshot.driver_version
    action, what_to_do = advice.for_driver(snapshot)
    error = fault and fault._asdict() | {
        "since": _time(snapshot.driver_since),
        "action": action,
        "advice": what_to_do,
        "steps": _steps(what_to_do),
    }
    by_recency = sorted(snapshot.gpus, key=lambda gpu: gpu.last_success or 0.0, reverse=True)
    versions = filter(None, (version, *(gpu.texts.get("driver_version") for gpu in by_recency)))
    return {
        "up": fault is None,
        "version": version,
        "last_version": next(versions, None),
        "error": error,
    }


def _findings(snapshot: Snapshot) -> list[JsonObject]:
    """The advice on each GPU that does not pass, from the gravest down."""
    found = [(gpu, whole) for gpu in snapshot.every_gpu if (whole := advice.on(gpu))]
    found.sort(key=lambda pair: _as_verdict(pair[1]).gravity, reverse=True)
    return [_finding(gpu, whole) for gpu, whole in found]


def _finding(gpu: GpuSnapshot, whole: Advice) -> JsonObject:
    verdict = _verdict(gpu, _as_verdict(whole))
    entry = journal.latest_fault(gpu.journal, whole.reason) if whole.steps else None
    since = _time(entry.time) if entry else None
    more = {"jobs": whole.jobs, "since": since, "steps": _steps(verdict["advice"])}
    return _which(gpu.identity) | verdict | more


def _steps(what_to_do: str) -> list[str]:
    """Take numbered steps apart. They are our own words, with nothing in them but an address."""
    return [step for step in _STEP_NUMBER.split(what_to_do) if step]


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
        "state_since": _time(gpu.state_since),
        "slow": gpu.slow,
        "readings_taken": gpu.readings,
        "waiting": gpu.waiting,
        "check_errors": dict(gpu.check_errors),
        "last_success": _time(gpu.last_success),
        "verdict": worst and _verdict(gpu, worst),
        "checks": {check: _verdict(gpu, verdict) for check, verdict in gpu.health.items()},
        "readings": _readings(now) | _memory(vitals),
        "chart": {
            "time": [round(point.time, 3) for point in gpu.chart],
            **{name: [point[name] for point in points] for name in _readings(now)},
        },
        "instances": [_instance(part) for part in sorted(gpu.instances, key=lambda part: part.id)],
        "history": [entry._asdict() for entry in reversed(gpu.journal)],
        "xids": [
            {
                **xid._asdict(),
                "name": describe(xid.code).name,
                "jobs_own": is_jobs_own(xid.code, xid.severity),
                "count": count.times,
                "time": round(count.latest, 3),
            }
            for xid, count in reversed(gpu.past.xids.items())
        ],
    }


def _instance(part: MigInstance) -> JsonObject:
    active = _ACTIVE.value(part.answers.get(_ACTIVE.source, PENDING))
    return {
        "id": part.id,
        "profile": part.profile,
        "utilization_ratio": None if isinstance(active, Failure) else active,
        **_memory(vitals_of(part.answers)),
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
        "what": f"{event.gpu} {event.what}" if event.gpu and event.gpu.key == "" else event.what,
    }


def _time(unix_time: float | None) -> float | None:
    return unix_time and round(unix_time, 3)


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
