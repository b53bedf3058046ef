"""The series that say which GPU is sick, why, and what to do."""

from collections.abc import Iterator, Mapping

from exporter.collect.snapshot import Snapshot, Xid, XidCount
from exporter.health.verdict import Action
from exporter.metrics.exposition import Family, counter, gauge
from exporter.metrics.labels import Labeller

_SEVERITIES = ("info", "warning", "critical")


def families(snapshot: Snapshot, labeller: Labeller) -> Iterator[Family]:
    health = gauge("nvml_gpu_health", "0 pass, 1 warn, 2 fail; absent where it cannot be judged.")
    actions = gauge("nvml_gpu_action", "1 for each thing that needs doing, and why.")
    xids = counter("nvml_gpu_xid_errors_total", "Xids, from NVML's events and the kernel's log.")
    latest = gauge("nvml_gpu_xid_last_timestamp_seconds", "When this Xid was last reported.")
    by_severity = counter(
        "nvml_gpu_xids_by_severity_total", "Xids, from 0, so that increase() sees the first."
    )

    for gpu in snapshot.every_gpu:
        labels = labeller.gpu(gpu.identity)
        for check, verdict in gpu.health.items():
            health.add(labels, verdict.level, check=check)
            if verdict.action is not Action.NONE:
                actions.add(labels, 1, action=verdict.action, reason=verdict.reason)

        totals = dict.fromkeys(_SEVERITIES, 0)
        for (code, severity), count in sorted(_by_code(gpu.past.xids).items()):
            xids.add(labels, count.times, xid=str(code), severity=severity)
            latest.add(labels, round(count.latest, 3), xid=str(code), severity=severity)
            totals[severity] += count.times
        if gpu.watching_xids or gpu.readings or gpu.past.xids:
            for severity, total in totals.items():
                by_severity.add(labels, total, severity=severity)

    yield from (health, actions, xids, latest, by_severity)


def _by_code(counts: Mapping[Xid, XidCount]) -> dict[tuple[int, str], XidCount]:
    """Those of a GPU's MIG instances, added up."""
    merged: dict[tuple[int, str], XidCount] = {}
    for xid, count in counts.items():  # the latest last
        earlier = merged.get((xid.code, xid.severity), (0,))[0]
        merged[xid.code, xid.severity] = count._replace(times=earlier + count.times)
    return merged
