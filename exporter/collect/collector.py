"""The collector, which makes every decision in one step.

The `note_` methods and the workers' messages only record facts. `step` looks at how things stand,
acts, makes the snapshot, and says when it must run again.

It runs at that deadline and after each message. A stuck call sends no event, so the deadline is
never more than `Timing.poll` away. A step that comes late shows that the exporter was
paused, and that time is left out of every limit. A step with no news, at which nothing is due but
readings, only asks for them: their answers bring the next one.
"""

import logging
import math
from collections.abc import Iterable

from exporter.collect.blame import Blame
from exporter.collect.driver import Discovery, DriverState
from exporter.collect.event_log import EventLog
from exporter.collect.events import LateReading, NodeEvent, Paused
from exporter.collect.gpu import Gpu, Phase
from exporter.collect.inventory import Inventory
from exporter.collect.log_router import LogRouter
from exporter.collect.peers import PeerWatch, usual_paces
from exporter.collect.remembering import Remembering
from exporter.collect.settings import CollectSettings
from exporter.collect.stalls import Stalls, StuckOn
from exporter.fields.catalog import PER_INSTANCE
from exporter.health import readings
from exporter.host.xid_lines import LoggedXids
from exporter.model.gpus import DriverError, PciGpu
from exporter.model.readings import Partial, Reading, XidEvent
from exporter.model.snapshot import Snapshot
from exporter.model.sources import Own, Source
from exporter.model.workloads import JobsOn
from exporter.util.errors import Guard
from exporter.workers.pool import Worker, WorkerPool
from exporter.workers.protocol import (
    Crashed,
    Discovered,
    DriverFailed,
    Exited,
    Identified,
    Message,
    OwnFailure,
    Query,
    Started,
)

log = logging.getLogger(__name__)

_SHORT_PAUSE_SECONDS = 0.1  # a step may be this late without any pause


class Collector:
    """Owns the inventory, the driver's state, which worker reads which GPU, and the snapshot."""

    def __init__(
        self,
        pool: WorkerPool,
        settings: CollectSettings,
        now: float,
        *,
        in_container: bool,
        given_every_gpu: bool = True,
    ) -> None:
        self._pool, self._settings, self._timing = pool, settings, settings.timing
        self._inventory = Inventory(settings, given_every_gpu=given_every_gpu)
        self._driver = DriverState(self._timing, in_container=in_container)
        self._discovery = Discovery(pool)
        self._stalls, self._log = Stalls(self._timing), EventLog()
        self._router = LogRouter(str(settings.kernel_log or ""), settings.policy)
        self._peers = PeerWatch(settings.policy.link_wait)
        self.remembering = Remembering(self._inventory, self._router)
        self.recalling = False  # the state directory has yet to answer
        self.jobs_on: JobsOn = lambda *_: ()
        self._workers: dict[Worker, Gpu] = {}
        self._blame = Blame(
            self._inventory, self._driver, self._stalls, self._workers, self._timing
        )
        self._message_guard = Guard("Taking in a reading")
        self._stepped_at, self._due_at, self._judge_at = now, math.inf, now
        self._epoch = now  # all GPUs are read on one beat from here, and so change the page once
        self._bus_scanned = self._releasing = False
        self._trims, self._trimming = settings.trim, ""
        self.snapshot = Snapshot(self._driver.fault)
        self.read(())

    def read(self, sources: Iterable[Source]) -> None:
        """Read these from the next step on, beside what is always read. No worker is restarted."""
        wanted = tuple(dict.fromkeys((*readings.SOURCES, *self._settings.also_read, *sources)))
        per_instance = tuple(s for s in wanted if s in PER_INSTANCE)
        self._query = Query(wanted, per_instance, None, self._settings.estimates.sources(wanted))
        self._wants_peers = Own.PEERS in wanted

    def note_bus(self, bus: tuple[PciGpu, ...] | None, now: float) -> bool:
        """Return whether it is news."""
        scanned_before, self._bus_scanned = self._bus_scanned, True
        if bus == self._inventory.bus:
            return False
        self._inventory.note_bus(bus)
        if scanned_before:
            self._inventory.tell_all(NodeEvent.BUS_CHANGED, now)
            self._recount()
        return True

    def note_release(self, now: float, *, asked: bool) -> bool:
        """Return whether it is news."""
        if asked == self._releasing:
            return False
        self._releasing = asked
        self._inventory.tell_all(NodeEvent.RELEASE_ASKED if asked else NodeEvent.RELEASE_ENDED, now)
        if not asked:
            self._driver.note_resumed()
            self._discovery.reset_backoff()
            self._recount()
        return True

    def note_kernel_log(self, found: LoggedXids) -> bool:
        """Return whether it is news."""
        return self._router.note_log(found)

    def note_kernel_log_stuck(self) -> None:
        self._router.note_log(self._router.log._replace(up=False))

    def step(self, now: float, *, has_news: bool) -> float:
        """Return the time of the next step, should nothing happen before."""
        self._notice_pause(now)
        if has_news or now >= self._judge_at:
            self._judge_at = now  # in case this step raises
            for worker, message in self._pool.messages():
                with self._message_guard:  # a mistake about one GPU must not cost the others
                    self._take(worker, message, now)
            self._judge(now)
            self._act(now)
            self.snapshot = self._make_snapshot(now)
            self._judge_at = self._next_deadline(now)
        elif not self._releasing:
            self._request_readings(now)
            self._judge_at = min(self._judge_at, self._next_deadline(now))
        readings_due = (gpu.read_at for gpu in self._inventory.gpus if gpu.read_at > now)
        self._due_at = min([self._judge_at, *readings_due])
        return self._due_at

    def _notice_pause(self, now: float) -> None:
        """A step that comes late shows that we were stopped, frozen or starved.

        A long pause may have begun at any time since the last step. Of a short one only the delay
        is left out, so that a hang is still found on a machine that is always busy.
        """
        late, last_step, self._stepped_at = now - self._due_at, self._stepped_at, now
        self._due_at = now + self._timing.poll  # in case this step raises
        if late >= _SHORT_PAUSE_SECONDS:
            seconds = now - last_step if late >= self._timing.poll else late
            self._stalls.note_pause(now - seconds, now)
            self._driver.note_pause(seconds)
            self._inventory.tell_all(Paused(seconds), now)
            self._judge_at = now

    def _recount(self) -> None:
        self._inventory.doubt_count()
        self._discovery.skip_wait()

    # Take in the workers' messages.

    def _take(self, worker: Worker, message: Message, now: float) -> None:
        if isinstance(message, Started | Reading):
            self._stalls.note_answer(worker, message)
        if self._trims and worker in self._workers:
            self._note_trimming(worker, message)
        if isinstance(message, Started) and message.spoilt:
            worker.dismiss()
        elif worker is self._discovery.worker:
            self._take_from_discovery(message, now)
        else:
            self._take_from_gpu(worker, message, now)

    def _note_trimming(self, worker: Worker, message: Message) -> None:
        """A thread whose write was lost may crash its worker before that can say so."""
        match message:
            case Started(trimming=str(outcome)):
                self._trims = not message.spoilt
            case Exited(failure=OwnFailure()) if not worker.started:
                self._trims, outcome = False, "is given up: a worker died as it started"
            case _:
                return
        if outcome != self._trimming:
            self._trimming = outcome
            log.info("--trim-memory %s", outcome)

    def _take_from_discovery(self, message: Message, now: float) -> None:
        if isinstance(message, Discovered):
            self._discovery.note_count()
            if not self._releasing:
                self._inventory.note_count(message, now)
                if not self._workers and not any(g.needs_worker(now) for g in self._inventory):
                    self._driver.note_up()  # there is no GPU whose reading could say so
        elif isinstance(message, Exited):
            self._discovery.note_exit(now)
            if self._discovery.has_counted or self._releasing:
                return
            if isinstance(failure := message.failure, OwnFailure):
                self._inventory.doubt_count()
                self._log.note_own_trouble(failure.detail)
            elif isinstance(failure, Crashed):  # it has no GPU of its own
                failure = DriverFailed(DriverError.CRASHED, failure.detail)
            self._blame.weigh_exit(failure, now)

    def _take_from_gpu(self, worker: Worker, message: Message, now: float) -> None:
        gpu = self._workers[worker]
        match message:
            case Exited():
                del self._workers[worker]
                gpu.handle(message, now)
                self._blame.weigh_exit(message.failure, now)
            case _ if gpu.position is None:
                pass  # this worker has opened another GPU, and is on its way out
            case Identified():
                self._inventory.note_identity(gpu, message, now)
            case XidEvent():
                self._router.note_event(gpu, message, now)
            case Partial() if worker in self._stalls.stuck:
                pass
            case Reading() if worker in self._stalls.stuck:
                gpu.handle(LateReading(), now)
            case Started() | Partial() | Reading():
                gpu.handle(message, now)

    # Judge how things stand.

    def _judge(self, now: float) -> None:
        driver, inventory = self._driver, self._inventory
        resumed = self._stalls.watch(self._pool.workers, now)
        self._blame.weigh_stalls(resumed, now)
        for gpu in inventory:
            gpu.advance(now)
        inventory.reconcile(now)

        if self._releasing:
            self._judge_release(now)
        else:
            self._blame.weigh_driver(self._discovery.worker, now)
        driver.advance(now, may_be_recovering=self._stalls.may_be_ending(now))
        starting = driver.is_(DriverError.STARTING)
        router, counted = self._router, not driver.fault and not self._discovery.counting
        router.take(recalling=self.recalling)
        if not starting:
            inventory.find_uncounted(router.failed, now, count_is_current=counted)
        router.deliver(inventory, now, detached=bool(driver.fault) and not starting)
        self._run_checks(now, all_known=counted and inventory.tried and not inventory.needs_recount)

    def _run_checks(self, now: float, *, all_known: bool) -> None:
        inventory, fault, router = self._inventory, self._driver.fault, self._router
        node = self._peers.links(list(inventory), now, has_unseen_gpus=inventory.has_unseen_gpus)
        paces = usual_paces(list(inventory))
        logged, switches = bool(router.log.up) and not self.recalling, router.switches.verdict
        for gpu in inventory:
            if all_known or not inventory.may_be_another_machines(gpu):
                gpu.judge(
                    fault,
                    kernel_log=logged,
                    node=node,
                    usual=paces[gpu.identity.model],
                    switches=switches,
                    jobs=self.jobs_on,
                )

    def _judge_release(self, now: float) -> None:
        """`released` is a promise that a reset will work, so it waits for the last process.

        If one is stuck, the other GPUs are released, since that is no fault of theirs.
        """
        if not self._pool.workers:
            self._driver.note_released()
        elif stuck := [w for w, stall in self._stalls.stuck.items() if stall.on is not StuckOn.US]:
            self._driver.note_stall(self._stalls.describe(stuck[0], now), now)
        else:
            return
        self._inventory.tell_all(NodeEvent.RELEASE_DONE, now)

    # Act on it.

    def _act(self, now: float) -> None:
        if worker := self._stalls.end_one(now, driver_hung=self._driver.is_(DriverError.HUNG)):
            log.info("Ending process %d: %s", worker.pid, self._stalls.describe(worker, now))
        for worker in self._pool.workers:
            gpu = self._workers.get(worker)
            if self._releasing or (gpu and gpu.phase is Phase.STOPPING):
                worker.dismiss()
        if not self._releasing:
            self._start_workers(now)
            self._discover(now)
            self._request_readings(now)

    def _start_workers(self, now: float) -> None:
        """While the driver is down, discovery alone tries it."""
        if self._driver.fault is None or self._workers or self._discovery.shows_driver_starts:
            for gpu in self._inventory.gpus:
                if gpu.needs_worker(now):
                    self._workers[self._pool.spawn(gpu.start(trim=self._trims))] = gpu

    def _discover(self, now: float) -> None:
        inventory, discovery, fault = self._inventory, self._discovery, self._driver.fault
        discovery.note_driver(now, works=bool(self._workers) and not fault)
        if all(worker.started for worker in self._workers):
            discovery.dismiss_if_done()

        nothing_works = not self._workers and (fault or not inventory.count)
        in_library = any(stall.on is not StuckOn.US for stall in self._stalls.stuck.values())
        if in_library or not (nothing_works or inventory.needs_recount):
            return  # with a stuck process, one more would only queue behind it
        if discovery.try_start(tuple(inventory.answering().values()), now):
            inventory.note_recount_started()

    def _request_readings(self, now: float) -> None:
        if self._wants_peers:
            peers = self._inventory.answering() if self._inventory.tried else None
            if peers != self._query.peers:
                self._query = self._query._replace(peers=peers)
        interval = self._timing.interval
        next_round = now + interval - (now - self._epoch) % interval
        wanted_since = max((at for at in self._blame.question_times(now) if at <= now), default=0.0)
        for worker, gpu in self._workers.items():
            if request := gpu.request(self._query, now, next_round, wanted_since):
                worker.send(request)

    # Say what came of it.

    def _make_snapshot(self, now: float) -> Snapshot:
        driver, inventory, kernel_log = self._driver, self._inventory, self._router.log
        counts = {
            "pci": None if inventory.bus is None else len(inventory.bus),
            "nvml": None if driver.fault else inventory.count,
            "expected": inventory.expected,
        }
        snapshot = Snapshot(
            fault=driver.fault,
            driver_since=driver.since,
            started=self._log.started,
            gpus=tuple(gpu.snapshot() for gpu in inventory.gpus),
            uncounted=tuple(gpu.snapshot() for gpu in inventory.uncounted),
            nameless=inventory.nameless,
            releasing=self._releasing,
            counts={layer: count for layer, count in counts.items() if count is not None},
            sources=kernel_log.sources,
            unparsed_xid_lines=None if kernel_log.up is None else kernel_log.unparsed,
            sxids=self._router.switches.counts,
            numbers_in_doubt=inventory.numbers_in_doubt,
            ready=self.snapshot.ready or (inventory.tried and not driver.is_(DriverError.STARTING)),
        )
        return snapshot._replace(events=self._log.note(snapshot, now))

    def _next_deadline(self, now: float) -> float:
        """Whatever was due and allowed has just been done, so only later times count."""
        deadlines = [
            now + self._timing.poll,
            self._discovery.not_before,
            self._driver.overdue_at,
            *self._blame.question_times(now),
            *self._stalls.deadlines(self._pool.workers, now),
            *self._router.deadlines(),
            *self._log.deadlines(),
            *(deadline for gpu in self._inventory.gpus for deadline in gpu.deadlines()),
        ]
        return min(deadline for deadline in deadlines if deadline > now)
