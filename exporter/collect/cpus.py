"""The part that keeps a reading of the node's Grace CPUs."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from exporter.collect.settings import Timing
from exporter.fields.devices import DeviceSelection
from exporter.fields.plan import Plan
from exporter.host.grace import GraceReader
from exporter.host.machine import Machine
from exporter.model.parts import PartsReading
from exporter.model.snapshot import Snapshot
from exporter.model.sources import CPU_PARTS, PENDING, Source
from exporter.util.errors import Guard
from exporter.util.file_poll import FilePoll
from exporter.util.threads import BlockingCall, in_thread


class CpuPoll:
    """Owns the latest reading of the CPUs, which is None once they are known not to be Grace."""

    def __init__(self, machine: Machine, devices: DeviceSelection, timing: Timing) -> None:
        self.reading: PartsReading | None = PartsReading(
            {}, time.monotonic() + timing.max_age, PENDING
        )
        self._reader = GraceReader(*machine.file_trees(), shortest_window=timing.follow_up / 2)
        self._devices, self._timing = devices, timing
        self._plan: Plan | None = None
        self._wanted: frozenset[Source] = frozenset()
        self._poll: FilePoll[PartsReading] | None = None

    def join(self, snapshot: Snapshot, plan: Plan) -> Snapshot:
        if plan is not self._plan:
            self._read_for(plan)
        return snapshot._replace(cpus=self.reading) if self.reading else snapshot

    def _read_for(self, plan: Plan) -> None:
        wanted = frozenset(row.field.source for row in plan.rows_of(*CPU_PARTS))
        if self._poll and wanted - self._wanted:
            self._poll.look_now()
        self._plan, self._wanted = plan, wanted

    async def run(self, changed: Callable[[], None]) -> None:
        if not await in_thread(self._reader.is_grace):
            self.reading = None
            changed()
            return
        look, take = BlockingCall(self._look, repeatable=False), partial(self._take, changed)
        self._poll = FilePoll("A file of the Grace CPUs", look, take, self._timing.interval)
        await self._poll.run(Guard("Reading the CPUs"))

    def _look(self) -> PartsReading:
        expires = time.monotonic() + self._timing.max_age
        return self._reader.read(self._wanted, self._devices.has)._replace(expires=expires)

    def _take(self, changed: Callable[[], None], reading: PartsReading) -> None:
        if self._poll and _needs_second_sample(reading) and not _needs_second_sample(self.reading):
            asyncio.get_running_loop().call_later(self._timing.follow_up, self._poll.look_now)
        self.reading = reading
        changed()


def _needs_second_sample(reading: PartsReading | None) -> bool:
    parts = reading.answers.values() if reading else ()
    return any(PENDING in answers.values() for answers in parts)
