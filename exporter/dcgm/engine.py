"""The host engine as one more source: what is asked of it, and how its answers join NVML's.

They are laid over the collector's snapshot, after every verdict has been made.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Container, Hashable, Mapping
from functools import partial

from exporter.dcgm.samples import Samples, WallClock
from exporter.dcgm.wants import (
    PROFILED,
    Device,
    Presence,
    Profiling,
    SwitchFields,
    Want,
    is_never_profiled,
    lacking,
    uuids_of,
)
from exporter.dcgm.watch import EngineSettings, Watch
from exporter.fields.devices import DeviceSelection
from exporter.fields.plan import Plan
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

log = logging.getLogger(__name__)

SOURCE = "dcgm"
_SWITCHES, _PRESENCE = "switches", "presence"


def _share(gpu: GpuSnapshot, apart: Container[Hashable]) -> Hashable:
    """Return the name of its connection. Like GPUs share one, unless they are to be kept apart."""
    likeness = gpu.identity.model, bool(gpu.instances)
    return gpu.identity.uuid if likeness in apart else likeness


def profiling_wants(snapshot: Snapshot, apart: Container[Hashable] = ()) -> dict[Hashable, Want]:
    sharing: dict[Hashable, list[GpuSnapshot]] = {}
    for gpu in snapshot.gpus:
        sharing.setdefault(_share(gpu, apart), []).append(gpu)
    return {name: want for name, gpus in sharing.items() if (want := Profiling.of(gpus))}


class Engine:
    """Owns a watch for each want."""

    def __init__(self, settings: EngineSettings, switches: DeviceSelection) -> None:
        self._settings, self._chosen = settings, switches
        self._wants: Mapping[Hashable, Want] = {}
        self._watches: dict[Hashable, Watch] = {}
        self._new_watch: Callable[[Samples], Watch] | None = None  # while it runs
        self._apart: set[Hashable] = set()  # the like GPUs that have a connection each, for good
        self._logged: str | None = ""  # the problem that was last logged; None for none

    async def run(self, changed: Callable[[], None]) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                self._new_watch = partial(Watch, self._settings, group, changed, WallClock())
                changed()
                await asyncio.Future()
        finally:
            self._new_watch, self._watches = None, {}

    def join(self, snapshot: Snapshot, plan: Plan) -> Snapshot:
        self._keep_refused_gpus_apart()
        self._wants = self._wanted(snapshot, plan)
        self._follow_wants()
        now, sources = time.monotonic(), snapshot.sources
        if self._wants:  # There are none while no GPU is read, as at first.
            sources = {**sources, SOURCE: self._judge(now)}
        return snapshot._replace(
            gpus=tuple(self._join_gpu(gpu, now) for gpu in snapshot.gpus),
            switches=self._switches(now),
            sources=sources,
        )

    def _keep_refused_gpus_apart(self) -> None:
        """The engine refuses a whole group for one GPU, and does not say which."""
        for name, watch in self._watches.items():
            if watch.may_have_one_bad_gpu and isinstance(name, tuple):
                self._apart.add(name)

    def _follow_wants(self) -> None:
        """A new watch serves the samples of those that it replaces, until it has its own."""
        left = Samples()
        for name in self._watches.keys() - self._wants.keys():
            (watch := self._watches.pop(name)).stop()
            left |= watch.last_samples if watch.may_have_one_bad_gpu else watch.samples
        if self._new_watch:
            for name, want in self._wants.items():
                self._watches[name] = self._watches.get(name) or self._new_watch(left)
                self._watches[name].follow(want)

    def _wanted(self, snapshot: Snapshot, plan: Plan) -> dict[Hashable, Want]:
        if snapshot.releasing or not (snapshot.ready and any(gpu.answers for gpu in snapshot.gpus)):
            return {}
        wants, uuids = profiling_wants(snapshot, self._apart), uuids_of(snapshot)
        sources = (row.field.source for row in plan.rows_of(*SWITCH_PARTS))
        if of_switches := frozenset(source for source in sources if isinstance(source, OfPart)):
            wants[_SWITCHES] = SwitchFields(of_switches, self._chosen, uuids)
        return wants or {_PRESENCE: Presence(uuids)}

    def _judge(self, now: float) -> bool:
        """Return whether it is up, and log a change. A watch that is starting changes nothing."""
        watches = {name: self._watches.get(name) for name in self._wants}
        problems = (
            f"{problem}, for {name}" if str(name).startswith("GPU-") else problem
            for name, watch in watches.items()
            if watch and (problem := watch.problem(now))
        )
        problem, address = next(problems, None), self._settings.address
        settled = [watch for watch in watches.values() if watch and not watch.is_starting]
        if problem and problem != self._logged:
            log.warning("The DCGM host engine at %s cannot be used: %s", address, problem)
            self._logged = problem
        elif not problem and len(settled) == len(watches) and self._logged is not None:
            log.info(
                "The DCGM host engine at %s answers, as version %s", address, settled[0].version
            )
            self._logged = None
        return self._logged is None

    def _join_gpu(self, gpu: GpuSnapshot, now: float) -> GpuSnapshot:
        if not (gpu.reading and (uuid := gpu.identity.uuid)) or is_never_profiled(gpu):
            return gpu
        watch = self._watches.get(_share(gpu, self._apart))

        def joined(device: Device, answers: Answers) -> Answers:
            def answer(number: int, factor: float) -> Answer:
                found = watch.answer(device, number, now) if watch else FROM_ENGINE[Reason.PENDING]
                return found if isinstance(found, Failure) else _number(found, factor)

            lack = lacking(answers)
            return (
                {**answers, **{each: answer(*PROFILED[each]) for each in lack}} if lack else answers
            )

        parts = (i._replace(answers=joined(Device.of(uuid, i), i.answers)) for i in gpu.instances)
        answers = joined(Device(uuid), gpu.answers)
        return gpu._replace(reading=gpu.reading._replace(answers=answers, instances=tuple(parts)))

    def _switches(self, now: float) -> PartsReading:
        want, watch = self._wants.get(_SWITCHES), self._watches.get(_SWITCHES)
        if not (isinstance(want, SwitchFields) and watch):
            return PartsReading({}, lack=FROM_ENGINE[Reason.PENDING])
        answers: dict[Part, Answers] = {
            part: {source: watch.answer(part, source.id, now) for source in want.sources}
            for part in watch.samples.subjects
            if isinstance(part, Part)
        }
        none = None if answers else FROM_ENGINE[Reason.NOT_SUPPORTED]
        return PartsReading(answers, watch.expires, watch.lack or none)


def _number(value: float | str, factor: float) -> Answer:
    return FROM_ENGINE[Reason.ERROR] if isinstance(value, str) else value * factor
