"""The host engine as one more source: what is asked of it, and how its answers join NVML's.

They are laid over the collector's snapshot, after every verdict has been made.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

from exporter.dcgm.wants import PROFILED, Device, Presence, Profiling, SwitchFields, Want, lacking
from exporter.dcgm.watch import EngineSettings, Watch
from exporter.fields.devices import DeviceSelection
from exporter.fields.plan import Plan
from exporter.model.gpus import DriverError
from exporter.model.parts import Part, PartsReading
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.sources import (
    FROM_ENGINE,
    SWITCH_PARTS,
    Answer,
    Answers,
    Failure,
    OfPart,
    Reason,
)
from exporter.util.latest import Latest

log = logging.getLogger(__name__)

SOURCE = "dcgm"
_SWITCHES, _PRESENCE = "switches", "presence"


def _likeness(gpu: GpuSnapshot) -> Hashable:
    """GPUs that are equal in this share a connection."""
    return gpu.identity.model, bool(gpu.instances)


def profiling_wants(snapshot: Snapshot) -> dict[Hashable, Want]:
    alike: dict[Hashable, list[GpuSnapshot]] = {}
    for gpu in snapshot.gpus:
        alike.setdefault(_likeness(gpu), []).append(gpu)
    return {name: want for name, gpus in alike.items() if (want := Profiling.of(gpus))}


class Engine:
    """Owns a watch for each want, and the task that keeps it."""

    def __init__(self, settings: EngineSettings, switches: DeviceSelection) -> None:
        self._settings, self._chosen = settings, switches
        self._wants = Latest[Mapping[Hashable, Want]]({})
        self._watches: dict[Hashable, Watch] = {}
        self._logged: str | None = ""  # the problem that was last logged; None for none

    async def run(self, changed: Callable[[], None]) -> None:
        def note_change() -> None:
            self._log()
            changed()

        running: dict[tuple[Hashable, Want], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            async for wants in self._wants.follow():
                for outdated in running.keys() - wants.items():
                    running.pop(outdated).cancel()
                self._watches = {
                    name: self._watches.get(name) or Watch(self._settings, note_change)
                    for name in wants
                }
                for name, want in wants.items() - running.keys():
                    running[name, want] = group.create_task(self._watches[name].run(want))
                changed()

    def join(self, snapshot: Snapshot, plan: Plan) -> Snapshot:
        self._wants.publish(self._wanted(snapshot, plan))
        now, sources = time.monotonic(), snapshot.sources
        if self._watches:  # There are none at first, nor while the GPUs are released.
            sources = sources | {SOURCE: self._is_up}
        return replace(
            snapshot,
            gpus=tuple(self._join_gpu(gpu, now) for gpu in snapshot.gpus),
            switches=self._switches(now),
            sources=sources,
        )

    def _wanted(self, snapshot: Snapshot, plan: Plan) -> dict[Hashable, Want]:
        if not snapshot.ready or (snapshot.fault and snapshot.fault.reason is DriverError.RELEASED):
            return {}
        wants = profiling_wants(snapshot)
        sources = (row.field.source for row in plan.rows_of(*SWITCH_PARTS))
        of_switches = frozenset(source for source in sources if isinstance(source, OfPart))
        uuids = frozenset(filter(None, (gpu.identity.uuid for gpu in snapshot.gpus)))
        if of_switches and uuids:
            wants[_SWITCHES] = SwitchFields(of_switches, self._chosen, uuids)
        return wants or {_PRESENCE: Presence()}

    @property
    def _is_up(self) -> bool:
        """A watch that is only starting says nothing against the others."""
        watches = self._watches.values()
        return not self._problem and (self._logged is None or any(not w.lack for w in watches))

    @property
    def _problem(self) -> str | None:
        return next(filter(None, (watch.problem for watch in self._watches.values())), None)

    def _log(self) -> None:
        if (problem := self._problem) == self._logged:
            return
        self._logged, address = problem, self._settings.address
        if problem:
            log.warning("The DCGM host engine at %s cannot be used: %s", address, problem)
        else:
            version = max(watch.version for watch in self._watches.values())
            log.info("The DCGM host engine at %s answers, as version %s", address, version)

    def _join_gpu(self, gpu: GpuSnapshot, now: float) -> GpuSnapshot:
        if not (gpu.reading and (uuid := gpu.identity.uuid)):
            return gpu
        watch = self._watches.get(_likeness(gpu))

        def joined(device: Device, answers: Answers) -> Answers:
            def answer(number: int, factor: float) -> Answer:
                found = watch.answer(device, number, now) if watch else FROM_ENGINE[Reason.PENDING]
                return found if isinstance(found, Failure) else _number(found, factor)

            lack = lacking(answers)
            return (
                {**answers, **{each: answer(*PROFILED[each]) for each in lack}} if lack else answers
            )

        parts = (i._replace(answers=joined(Device(uuid, i.id), i.answers)) for i in gpu.instances)
        answers = joined(Device(uuid), gpu.answers)
        return replace(gpu, reading=gpu.reading._replace(answers=answers, instances=tuple(parts)))

    def _switches(self, now: float) -> PartsReading:
        want, watch = self._wants.value.get(_SWITCHES), self._watches.get(_SWITCHES)
        if not (isinstance(want, SwitchFields) and watch):
            return PartsReading({}, lack=FROM_ENGINE[Reason.PENDING])
        answers: dict[Part, Answers] = {
            part: {source: watch.answer(part, source.id, now) for source in want.sources}
            for part in watch.subjects
            if isinstance(part, Part)
        }
        none = None if answers else FROM_ENGINE[Reason.NOT_SUPPORTED]
        return PartsReading(answers, watch.expires, watch.lack or none)


def _number(value: float | str, factor: float) -> Answer:
    return FROM_ENGINE[Reason.ERROR] if isinstance(value, str) else value * factor
