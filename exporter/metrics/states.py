"""The series that say whether the driver and each GPU can be read, and if not, why."""

from collections.abc import Callable, Iterator

from exporter.collect.snapshot import GpuSnapshot, Snapshot
from exporter.collect.states import NOT_FAULTS, State
from exporter.metrics.exposition import Family, gauge
from exporter.metrics.labels import Labeller
from exporter.workloads import device_ids
from exporter.workloads.device_ids import Offered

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
        lambda gpu: gpu.read_duration and round(gpu.read_duration, 6)
    ),
    ("nvml_exporter_worker_restarts_total", "counter", "Times the GPU's worker was replaced."): (
        lambda gpu: gpu.restarts
    ),
}


def families(snapshot: Snapshot, offered: Offered | None, labeller: Labeller) -> Iterator[Family]:
    host, fault = labeller.host, snapshot.fault
    yield gauge("nvml_driver_up", "1 while NVML can be reached.").add(host, fault is None)
    if fault:
        error = gauge("nvml_driver_error", "1 for the reason that NVML cannot be reached.")
        yield error.add(host, 1, reason=fault.reason)

    counts = gauge("nvml_gpus", "GPUs that each layer of the node counts.")
    for layer, count in snapshot.counts.items():
        counts.add(host, count, source=layer)
    allocatable = gauge("nvml_gpu_allocatable", "1 if the kubelet offers this GPU to pods, else 0.")
    if offered is not None:
        numbers, total = device_ids.offered(offered, snapshot.every_gpu)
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

    for description, value_of in _PER_GPU.items():
        family = Family(*description)
        for gpu, labels in gpus:
            family.add(labels, value_of(gpu))
        yield family
