"""The series that say whether the driver and each GPU are well, and if not, what to do."""

from collections.abc import Callable, Iterator, Mapping

from exporter.health import advice, slow
from exporter.metrics.exposition import Family, counter, gauge, label
from exporter.metrics.labels import Labeller
from exporter.model import device_ids
from exporter.model.gpus import NOT_FAULTS, State
from exporter.model.snapshot import GpuSnapshot, Snapshot, Xid, XidCount
from exporter.model.sources import REFUSED, Own
from exporter.model.verdicts import Action, Level

_PER_GPU: dict[tuple[str, str, str], Callable[[GpuSnapshot], float | None]] = {
    ("nvml_gpu_up", "gauge", "1 if the GPU's state is ok, else 0."): (
        lambda gpu: None if gpu.status.state in NOT_FAULTS else gpu.status.state is State.OK
    ),
    (
        "nvml_gpu_last_success_timestamp_seconds",
        "gauge",
        "When the GPU last answered. Its other series are cached from then.",
    ): lambda gpu: gpu.last_success and round(gpu.last_success, 3),
    ("nvml_exporter_read_duration_seconds", "gauge", "How long the GPU's last reading took."): (
        lambda gpu: round(gpu.reading.duration, 6) if gpu.reading else None
    ),
    ("nvml_driver_slow", "gauge", "1 while a reading of the GPU takes over --read-timeout."): (
        lambda gpu: gpu.slow or None
    ),
    ("nvml_gpu_power_limit_watts", "gauge", "The power limit in force."): (
        lambda gpu: gpu.vitals.power_limit
    ),
    ("nvml_exporter_worker_restarts_total", "counter", "Times the GPU's worker was replaced."): (
        lambda gpu: gpu.restarts
    ),
}

_SEVERITIES = ("info", "warning", "critical")


def state_families(snapshot: Snapshot, labeller: Labeller) -> Iterator[Family]:
    host, fault = labeller.host, snapshot.fault
    yield gauge("nvml_driver_up", "1 while NVML can be reached.").add(host, fault is None)
    if fault:
        error = gauge("nvml_driver_error", "1 for the reason that NVML cannot be reached.")
        yield error.add(host, 1, reason=fault.reason)

    counts = gauge("nvml_gpus", "GPUs that each layer of the node counts.")
    for layer, count in snapshot.counts.items():
        counts.add(host, count, source=layer)
    allocatable = gauge("nvml_gpu_allocatable", "1 if the kubelet offers this GPU to pods, else 0.")
    if snapshot.offered is not None:
        numbers, total = device_ids.offered(snapshot.offered, snapshot.every_gpu)
        counts.add(host, total, source="kubelet")
        for gpu in snapshot.gpus:
            if gpu.identity.uuid:
                allocatable.add(labeller.gpu(gpu.identity), gpu.identity.number in numbers)
    yield counts
    yield allocatable

    gpus = [(gpu, labeller.gpu(gpu.identity)) for gpu in snapshot.every_gpu]
    state = gauge("nvml_gpu_state", "1 for the GPU's current state.")
    for gpu, labels in gpus:
        state.add(labels, 1, state=gpu.status.state)
    yield state

    doubt = gauge("nvml_gpu_number_in_doubt", "1 if a missing GPU may have had this one's number.")
    for gpu, labels in gpus:
        doubt.add(labels, gpu.identity.number in snapshot.numbers_in_doubt or None)
    yield doubt

    for description, value_of in _PER_GPU.items():
        family = Family(*description)
        for gpu, labels in gpus:
            family.add(labels, value_of(gpu))
        yield family


def health_families(snapshot: Snapshot, labeller: Labeller) -> Iterator[Family]:
    health = gauge("nvml_gpu_health", "0 pass, 1 warn, 2 fail; absent where it cannot be judged.")
    actions = gauge("nvml_gpu_action", "1 for each thing that needs doing, and why.")
    xids = counter("nvml_gpu_xid_errors_total", "Xids, from NVML's events and the kernel's log.")
    latest = gauge("nvml_gpu_xid_last_timestamp_seconds", "When this Xid was last reported.")
    by_severity = counter(
        "nvml_gpu_xids_by_severity_total", "Xids, from 0, so that increase() sees the first."
    )
    errors = counter(
        "nvml_exporter_check_errors_total", "Times that a check gave no verdict, by a bug."
    )

    for gpu in snapshot.every_gpu:
        labels = labeller.gpu(gpu.identity)
        for check, times in gpu.check_errors.items():
            errors.add(labels, times, check=check)
        for check, verdict in gpu.health.items():
            health.add(labels + label("check", check), verdict.level)
            if verdict.action is not Action.NONE:
                actions.add(labels, 1, action=verdict.action, reason=verdict.reason)

        totals = dict.fromkeys(_SEVERITIES, 0)
        for (code, severity), count in sorted(_by_code(gpu.past.xids).items()):
            xids.add(labels, count.times, xid=str(code), severity=severity)
            latest.add(labels, round(count.latest, 3), xid=str(code), severity=severity)
            totals[severity] += count.times
        if gpu.watching_xids or gpu.readings or gpu.past.xids:
            zero = None if _misses_xids(gpu) else 0
            for severity, total in totals.items():
                by_severity.add(labels, total or zero, severity=severity)

    sxids = counter(
        "nvml_nvswitch_sxid_errors_total", "Errors of NVSwitches, from the kernel's log."
    )
    for (bus_id, code, severity), times in sorted(snapshot.sxids.items()):
        sxids.add(labeller.host, times, pci_bus_id=bus_id, sxid=str(code), severity=severity)

    yield from (health, actions, xids, latest, by_severity, sxids, errors)


def pace_families(snapshot: Snapshot, labeller: Labeller) -> Iterator[Family]:
    throttled = counter(
        "nvml_gpu_throttled_seconds_total", "Time with its clocks held down. power_cap is normal."
    )
    slowed = gauge("nvml_gpu_slow", "1 for each physical cause that a warning says slows it.")
    for gpu in snapshot.every_gpu:
        labels = labeller.gpu(gpu.identity)
        for cause, seconds in gpu.throttled.items():
            throttled.add(labels, round(seconds, 3), cause=cause)
        for cause in sorted(slow.slowed_by(gpu.health)):
            slowed.add(labels, 1, cause=cause)
    yield from (throttled, slowed)


def _misses_xids(gpu: GpuSnapshot) -> bool:
    """Whether NVML keeps some of its Xids from us, and the kernel's log is not read."""
    watches = (answers.get(Own.XID_WATCH) for answers in (gpu.answers, gpu.last_whole))
    return not gpu.watching_xids and REFUSED in watches


def advice_family(snapshot: Snapshot, labeller: Labeller) -> Family:
    """Its labels are sentences, so that an alert can say what the other outputs say."""
    family = gauge("nvml_gpu_advice", "1 warn, 2 fail, with the cause and the steps in words.")
    for gpu in snapshot.every_gpu:
        whole = advice.on(gpu)
        if whole and (whole.steps or whole.level is Level.FAIL):
            level, action, reason, cause, steps, jobs = whole
            words = {"cause": cause, "steps": steps, "jobs": ", ".join(jobs)}
            family.add(labeller.gpu(gpu.identity), level, action=action, reason=reason, **words)
    return family


def _by_code(counts: Mapping[Xid, XidCount]) -> dict[tuple[int, str], XidCount]:
    """Those of a GPU's MIG instances, added up."""
    merged: dict[tuple[int, str], XidCount] = {}
    for xid, count in counts.items():  # the latest last
        earlier = merged.get((xid.code, xid.severity), (0,))[0]
        merged[xid.code, xid.severity] = count._replace(times=earlier + count.times)
    return merged
