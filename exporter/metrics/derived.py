"""The fields that are more than one reading: each gives series with labels of its own."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import TypeAlias

from exporter.fields import xids
from exporter.fields.catalog import FIELDS, derived
from exporter.fields.field import Field
from exporter.health import dcgm
from exporter.metrics.entities import Entity
from exporter.metrics.exposition import Pairs
from exporter.metrics.labels import SeriesOptions
from exporter.model.gpus import State
from exporter.model.snapshot import Xid
from exporter.model.sources import PENDING, STALE, Answer, Failure, Own

LabelledValues: TypeAlias = list[tuple[Pairs, float]]
Rule: TypeAlias = Callable[[Entity, Answer, SeriesOptions], LabelledValues | Failure]

_P2P_UNKNOWN = 6


def _unwatched(entity: Entity, watch: Answer) -> Failure | None:
    """Why "no Xid" cannot be said of it, if neither NVML's events nor the kernel's log tell."""
    return watch if isinstance(watch, Failure) and not entity.gpu.watching_xids else None


def last_xid(entity: Entity, watch: Answer) -> int | Failure:
    """An Xid is an event, not a reading, so it outlives the GPU that it killed."""
    codes = (xid.code for xid in reversed(entity.gpu.past.xids) if entity.suffered(xid))
    return next(codes, _unwatched(entity, watch) or 0)


def _xid_gauge(entity: Entity, watch: Answer, _: SeriesOptions) -> LabelledValues | Failure:
    if isinstance(code := last_xid(entity, watch), Failure):
        return code
    return [((("err_code", str(code)), ("err_msg", xids.err_msg(code))), code)]


def _by_code(entity: Entity, counts: Mapping[Xid, int], *shared: tuple[str, str]) -> LabelledValues:
    codes = Counter[int]()
    for xid, count in counts.items():
        if entity.suffered(xid):
            codes[xid.code] += count
    return [((*shared, ("xid", str(code))), count) for code, count in sorted(codes.items())]


def _window(seconds: float) -> tuple[str, str]:
    return "window_size_in_ms", str(round(seconds * 1000))


def _xid_count(entity: Entity, watch: Answer, options: SeriesOptions) -> LabelledValues | Failure:
    window = _window(options.xid_window)
    counted = _by_code(entity, entity.gpu.past.recent_xids, window)
    return counted or _unwatched(entity, watch) or [((window,), 0)]


def _xid_total(entity: Entity, watch: Answer, _: SeriesOptions) -> LabelledValues | Failure:
    totals = {xid: count.times for xid, count in entity.gpu.past.xids.items()}
    return _by_code(entity, totals) or _unwatched(entity, watch) or []


def _by_event(
    reasons: Answer, counts: Mapping[str, int], *shared: tuple[str, str]
) -> LabelledValues | Failure:
    if isinstance(reasons, Failure):
        return reasons
    return [((("clock_event", event), *shared), count) for event, count in sorted(counts.items())]


def _clock_count(
    entity: Entity, reasons: Answer, options: SeriesOptions
) -> LabelledValues | Failure:
    return _by_event(reasons, entity.gpu.past.recent_clock_events, _window(options.clock_window))


def _clock_total(entity: Entity, reasons: Answer, _: SeriesOptions) -> LabelledValues | Failure:
    return _by_event(reasons, entity.gpu.past.clock_onsets)


def _p2p_status(_entity: Entity, peers: Answer, _: SeriesOptions) -> LabelledValues | Failure:
    if isinstance(peers, Failure):
        return peers
    return [
        (
            (("link_status", derived.P2P_STATUSES.get(status, "Unknown")), ("peer_gpu", str(peer))),
            min(status, _P2P_UNKNOWN),
        )
        for peer, status in peers.items()
    ]


def _health_status(entity: Entity, answer: Answer, _: SeriesOptions) -> LabelledValues | Failure:
    readable = entity.gpu.status.state in (State.OK, State.DEGRADED) and bool(entity.gpu.answers)
    readable &= answer != STALE
    series: LabelledValues = [
        (
            (
                ("health_error_category", watch.category),
                ("health_error_code", watch.code),
                ("health_error_severity", watch.severity),
                ("health_watch", watch.name),
            ),
            watch.value,
        )
        for watch in dcgm.watches(entity.gpu.health, readable=readable)
    ]
    return series or (answer if isinstance(answer, Failure) else PENDING)


RULES: dict[Field, Rule] = {
    **{field: _xid_gauge for field in FIELDS if field.source is Own.XID_WATCH},
    derived.XID_COUNT: _xid_count,
    derived.XID_TOTAL: _xid_total,
    derived.CLOCK_COUNT: _clock_count,
    derived.CLOCK_TOTAL: _clock_total,
    derived.P2P_STATUS: _p2p_status,
    derived.HEALTH_STATUS: _health_status,
}

# Served for each whole GPU, whatever `-d` says about its instances.
WHOLE_GPU_ONLY = {derived.P2P_STATUS, derived.HEALTH_STATUS}
