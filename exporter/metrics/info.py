"""`nvml_gpu_info`: what each card is, for comparing a fleet and for a vendor's questions."""

import re
from functools import lru_cache

from exporter.metrics.exposition import Family, Labels, gauge, written
from exporter.metrics.labels import Labeller
from exporter.model.gpus import State
from exporter.model.snapshot import Snapshot
from exporter.model.sources import DETAILS

# NVML has no call that says so. Grace superchips are not among these: their GPUs have HBM.
_USES_SYSTEM_MEMORY = re.compile(r"\b(GB10|Jetson|Tegra|Xavier|Orin|Thor|nvgpu)\b")


def family(snapshot: Snapshot, labeller: Labeller) -> Family:
    """A sick GPU keeps the labels of its last good reading."""
    info = gauge("nvml_gpu_info", "1, with the card's serial number, firmware and driver.")
    driver = snapshot.driver_version
    for gpu in snapshot.gpus:
        driver = driver or gpu.texts.get("driver_version")
    for gpu in snapshot.every_gpu:
        its_driver = None if gpu.status.state is State.PASSTHROUGH else driver
        described = _described(gpu.identity.model, its_driver, *map(gpu.texts.get, DETAILS))
        info.add(labeller.gpu(gpu.identity) + described, 1)
    return info


@lru_cache(maxsize=256)
def _described(model: str | None, driver: str | None, *details: str | None) -> Labels:
    shared = model and str(bool(_USES_SYSTEM_MEMORY.search(model))).lower()
    texts = dict(zip(DETAILS, details, strict=True), driver_version=driver, memory_shared=shared)
    return written(tuple((label, text) for label, text in texts.items() if text))
