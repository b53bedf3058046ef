"""The series that say which GPU is sick, why, and what to do."""

from collections import Counter
from collections.abc import Iterator

from exporter.collect.snapshot import Snapshot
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
            health.add((*labels, ("check", check)), verdict.level)
            if verdict.action is not Action.NONE:
                actions.add((*labels, ("action", verdict.action), ("reason", verdict.reason)), 1)

        times, when = Counter[tuple[int, str]](), {}
        for xid, count in gpu.past.xids.items():  # one for each MIG instance; the latest last
            times[xid.code, xid.severity] += count.times
            when[xid.code, xid.severity] = count.latest
        for (code, severity), number in sorted(times.items()):
            of_code = (*labels, ("xid", str(code)), ("severity", severity))
            xids.add(of_code, number)
            latest.add(of_code, round(when[code, severity], 3))
        for wanted in _SEVERITIES if gpu.watching_xids or gpu.readings or times else ():
            total = sum(number for (_, severity), number in times.items() if severity == wanted)
            by_severity.add((*labels, ("severity", wanted)), total)

    yield from (health, actions, xids, latest, by_severity)
