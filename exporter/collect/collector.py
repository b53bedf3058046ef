"""The collector loop.

Children's reports only record facts. Every decision is made in `_step`, which runs after any
report and on a timer, and looks at how things stand rather than at what just happened.
"""

import asyncio
import logging
import math
import time
from collections.abc import Iterable

from exporter.collect import condition
from exporter.collect.child import Child
from exporter.collect.discovery import Discovery
from exporter.collect.journal import Journal
from exporter.collect.nursery import Nursery
from exporter.collect.roster import Roster
from exporter.collect.snapshot import DriverFault, Snapshot
from exporter.collect.stalls import Stalls
from exporter.collect.timing import Timing
from exporter.fields.catalog import FIELDS
from exporter.fields.devices import Devices
from exporter.fields.sources import Own, Source
from exporter.host.machine import Machine
from exporter.host.pci import PciGpu
from exporter.nvml.messages import Backend, Discovered, DriverError, Failed, Order
from exporter.threads import in_thread

log = logging.getLogger(__name__)

_BUS_SCAN_SECONDS = 10.0
_STEADY_SECONDS = 60.0  # a driver that works this long earns a fresh back-off
_PER_INSTANCE = {field.source for field in FIELDS if field.per_instance}
_NOTHING_INJECTED = (DriverError.LIBRARY_NOT_FOUND, DriverError.DRIVER_NOT_LOADED)


class Collector:
    def __init__(
        self,
        backend: Backend,
        machine: Machine,
        timing: Timing,
        devices: Devices,
        sources: Iterable[Source],
    ) -> None:
        self._machine, self._timing = machine, timing
        self._wake = asyncio.Event()
        self._nursery = Nursery(backend, timing, self._wake.set)
        self._discovery = Discovery(self._nursery, self._discovered, self._driver_failed)
        self._roster, self._stalls, self._journal = (
            Roster(timing, devices),
            Stalls(timing),
            Journal(),
        )
        self.read(sources)
        self._fault: DriverFault | None = DriverFault(DriverError.STARTING)
        self._faulty_at = self._epoch = time.monotonic()
        self._bus: tuple[PciGpu, ...] | None = None
        self._snapshot = Snapshot(self._fault, (), {}, ready=False)
        self._expires = math.inf

    @property
    def pids(self) -> list[int]:
        return self._nursery.pids

    def read(self, sources: Iterable[Source]) -> None:
        """From the next reading on, which is taken at once. No worker is restarted."""
        wanted = tuple(dict.fromkeys((Own.XID_WATCH, *condition.SOURCES, *sources)))
        self._order = Order(wanted, tuple(s for s in wanted if s in _PER_INSTANCE), None)
        self._wake.set()

    def snapshot(self) -> Snapshot:
        """The same object for as long as nothing changes, and never one with stale values."""
        if (now := time.monotonic()) >= self._expires:
            self._judge(now)
        return self._snapshot

    async def run(self) -> None:
        """Until cancelled, and then until the children are gone or given up on."""
        loop = asyncio.get_running_loop()
        self._bus = await in_thread(self._machine.pci_gpus)
        watching = asyncio.create_task(self._watch_bus())
        try:
            while True:
                self._wake.clear()
                timer = loop.call_at(self._step(time.monotonic()), self._wake.set)
                await self._wake.wait()
                timer.cancel()
        finally:
            watching.cancel()
            await self._nursery.close()

    async def _watch_bus(self) -> None:
        while True:
            await asyncio.sleep(min(_BUS_SCAN_SECONDS, max(1.0, self._timing.interval)))
            if (bus := await in_thread(self._machine.pci_gpus)) != self._bus:
                self._bus, self._roster.in_doubt = bus, True
                self._discovery.hurry()
                for gpu in self._roster:
                    gpu.renew()

    def _step(self, now: float) -> float:
        """Returns when to look again, should nothing happen before."""
        self._judge(now)
        self._journal.note(self._snapshot, now)
        self._end_stuck(now)
        self._discover(now)
        if self._fault is None or self._workers:  # else discovery tries for them all
            self._start_workers(now)
        self._ask_for_readings(now)
        return min([now + self._timing.tick, *(g.read_at for g in self._roster if g.idle)])

    @property
    def _workers(self) -> list[Child]:
        return [gpu.worker for gpu in self._roster if gpu.worker]

    def _judge(self, now: float) -> None:
        for child in self._nursery.children:
            child.watch(now)
        for gpu in self._roster:
            gpu.check(now)
        self._roster.tidy()
        self._judge_driver(now)
        self._publish(now)

    def _judge_driver(self, now: float) -> None:
        """Without new evidence either way, the last verdict stands."""
        workers, discovery = self._workers, self._discovery.child
        stuck = self._stalls.all_stalled(workers or ([discovery] if discovery else []), now)
        if stuck and not (workers and any(gpu.between_workers for gpu in self._roster)):
            if not self._hung:
                self._fault = DriverFault(DriverError.HUNG, stuck.describe_stall(now))
            for gpu in self._roster:
                if gpu.worker:
                    gpu.hang("the driver is hung")
        elif any(gpu.answering for gpu in self._roster):
            self._fault = None
        elif failure := next((gpu.failure for gpu in self._roster if gpu.failure), None):
            self._driver_failed(failure)

        if self._fault:
            self._faulty_at = now
        elif self._roster and now - self._faulty_at >= _STEADY_SECONDS:
            self._discovery.relax()

    @property
    def _hung(self) -> bool:
        return self._fault is not None and self._fault.reason is DriverError.HUNG

    def _driver_failed(self, failure: Failed) -> None:
        if self._workers:  # they may be working, whatever a new process meets
            return
        for gpu in self._roster:
            gpu.failure = None
        self._fault = DriverFault(failure.reason, failure.detail)
        if self._lacks_container_runtime(failure):
            self._fault = self._fault._replace(reason=DriverError.NO_CONTAINER_RUNTIME)

    def _lacks_container_runtime(self, failure: Failed) -> bool:
        if failure.device_files or failure.reason not in _NOTHING_INJECTED:
            return False
        bound = [pci for pci in self._bus or () if pci.driver == "nvidia"]
        on_the_bus = self._bus if failure.reason is DriverError.LIBRARY_NOT_FOUND else bound
        return bool(on_the_bus) and self._machine.in_container()

    def _publish(self, now: float) -> None:
        gpus = sorted(
            (gpu.snapshot(now) for gpu in self._roster), key=lambda gpu: gpu.identity.number
        )
        counts = {
            "pci": None if self._bus is None else len(self._bus),
            "nvml": None if self._fault else self._roster.counted,
        }
        starting = self._fault is not None and self._fault.reason is DriverError.STARTING
        snapshot = Snapshot(
            fault=self._fault,
            gpus=tuple(gpus),
            counts={layer: count for layer, count in counts.items() if count is not None},
            ready=self._snapshot.ready or (not starting and all(g.tried for g in self._roster)),
        )
        if snapshot != self._snapshot:
            self._snapshot = snapshot
        self._expires = min((gpu.expires for gpu in self._roster), default=math.inf)

    def _end_stuck(self, now: float) -> None:
        if child := self._stalls.end_one(self._nursery.children, now, driver_hung=self._hung):
            log.info("Ending process %d: %s", child.pid, child.describe_stall(now))

    def _discover(self, now: float) -> None:
        if all(worker.started for worker in self._workers):
            self._discovery.dismiss()
        nothing_works = not self._workers and (self._fault is not None or not self._roster)
        if not (nothing_works or self._roster.in_doubt):
            return
        if any(child.stuck for child in self._nursery.children):
            return  # one more process would only queue behind it
        if self._discovery.try_start(self._roster.safe_addresses(), now):
            self._roster.in_doubt = False

    def _discovered(self, found: Discovered) -> None:
        self._roster.enrol(found, self._bus or ())
        if not self._roster:
            self._fault = None
        self._start_workers(math.inf)  # discovery's own back-off has been waited out

    def _start_workers(self, now: float) -> None:
        for gpu in self._roster:
            if gpu.worker is None and not gpu.displaced and now >= gpu.start_at:
                gpu.start(self._nursery)

    def _ask_for_readings(self, now: float) -> None:
        """All GPUs share one beat, so that a round of readings changes the page only once."""
        interval = self._timing.interval
        next_round = now + interval - (now - self._epoch) % interval
        everyone = self._stalls.should_poll(self._workers, now)
        if (
            Own.PEERS in self._order.sources
            and (peers := self._roster.peers()) != self._order.peers
        ):
            self._order = self._order._replace(peers=peers)
        for gpu in self._roster:
            if gpu.idle and (everyone or gpu.due(self._order, now)):
                gpu.ask(self._order, now, next_round)
