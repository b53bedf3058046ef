"""The log: one line when something goes wrong, and one when it is right again."""

import logging
from collections.abc import Hashable

from exporter.collect import advice
from exporter.collect.snapshot import GpuSnapshot, Snapshot, State
from exporter.nvml.messages import DriverError

log = logging.getLogger(__name__)

# A fault of the driver reaches the workers one by one. Waiting this long before blaming a GPU
# lets it be logged once, as the driver's.
_SETTLE_SECONDS = 0.3


class Journal:
    def __init__(self) -> None:
        self._driver: DriverError | None = DriverError.STARTING
        self._told: dict[int, State] = {}
        self._seen: dict[int, tuple[Hashable, float]] = {}

    def note(self, snapshot: Snapshot, now: float) -> None:
        self._note_driver(snapshot)
        for gpu in snapshot.gpus:
            number, state = gpu.identity.number, gpu.status.state
            situation = (state, snapshot.fault is None)
            if number not in self._seen or self._seen[number][0] != situation:
                self._seen[number] = situation, now
            if snapshot.fault is None and now - self._seen[number][1] >= _SETTLE_SECONDS:
                self._note_gpu(gpu)

    def _note_driver(self, snapshot: Snapshot) -> None:
        fault = snapshot.fault
        reason = fault.reason if fault else None
        if reason == self._driver:
            return
        self._driver = reason
        if fault:
            what_to_do = advice.FOR_DRIVER[fault.reason]
            log.error("The driver cannot be reached (%s): %s. %s", reason, fault.detail, what_to_do)
        else:
            log.info("The driver is up; NVML counts %d GPU(s)", snapshot.counts["nvml"])

    def _note_gpu(self, gpu: GpuSnapshot) -> None:
        (state, detail), number = gpu.status, gpu.identity.number
        if state is self._told.get(number, State.OK) or (state is State.STARTING and not detail):
            return
        self._told[number] = state
        if state is State.OK:
            log.info("%s is ok again", gpu.identity)
        else:
            what_to_do = advice.FOR_GPU[state].replace(
                "ADDRESS", gpu.identity.bus_id or str(number)
            )
            log.error("%s is %s: %s. %s", gpu.identity, state, detail, what_to_do)
