"""A GPU's state machine and the collector's step, over a made-up clock and with no process."""

import copy
import math
import pickle
from collections import deque

import pytest

from exporter.collect.collector import Collector
from exporter.collect.events import NodeEvent, OnBus, Stalled, Unwatched
from exporter.collect.gpu import Gpu, Phase
from exporter.collect.settings import CollectSettings, Timing
from exporter.health.readings import SOURCES
from exporter.model.gpus import DriverError, Identity, PciGpu
from exporter.model.readings import Reading, XidEvent
from exporter.model.sources import (
    ECC_MODE,
    ERROR,
    STALE,
    TEMPERATURE,
    UNSUPPORTED,
    Code,
    Failure,
    Own,
)
from exporter.workers.protocol import (
    Crashed,
    Discovered,
    DriverFailed,
    Exited,
    OwnFailure,
    Query,
    Read,
    Started,
)

BUS = "00000000:1A:00.0"
TIMING = Timing(interval=30, read_timeout=5, init_timeout=60, kill_after=180)
QUERY = Query(SOURCES, (), None)
WELL = dict.fromkeys(SOURCES, UNSUPPORTED) | {TEMPERATURE: 50, Own.XID_WATCH: 1}
FAILING, LOST = {TEMPERATURE: ERROR}, {TEMPERATURE: Failure(Code.GPU_IS_LOST)}
CRASH = Exited(Crashed("the worker died of SIGSEGV"))
KILLED = Exited(OwnFailure("the worker died of SIGKILL"))
NO_DRIVER = Exited(DriverFailed(DriverError.DRIVER_NOT_LOADED, "it is gone"))
VFIO, BOUND = OnBus(PciGpu(BUS, "vfio-pci")), OnBus(PciGpu(BUS, "nvidia"))


class Story:
    """One GPU. A dict is a reading that differs so from a healthy one, and a number is a wait."""

    def __init__(self, *steps, history=None):
        self.gpu, self.now = Gpu(Identity(0, BUS), 0, TIMING, history), 1000.0
        self.then(*steps)

    def then(self, *steps):
        gpu = self.gpu
        for step in steps:
            if isinstance(step, int | float):
                self.now += step
            elif isinstance(step, dict):
                if not gpu.has_worker:
                    gpu.start()
                    gpu.handle(Started(), self.now)
                gpu.request(QUERY, self.now, self.now + TIMING.interval, wanted_since=math.inf)
                gpu.handle(Reading(WELL | step, self.now, 0.01), self.now)
            else:
                gpu.handle(step, self.now)
            gpu.advance(self.now)
            gpu.judge(None, kernel_log=False)
        return self

    @property
    def reasons(self):
        return {verdict.reason for verdict in self.gpu.snapshot().health.values() if verdict.level}


# What follows a healthy reading; then the state, the phase, and whether values are served.
TRANSITIONS = {
    "nothing": ([], "ok", Phase.IDLE, True),
    "one failure": ([FAILING], "ok", Phase.IDLE, True),
    "two failures": ([FAILING, FAILING], "degraded", Phase.IDLE, True),
    "failures that end": ([FAILING, FAILING, {}], "ok", Phase.IDLE, True),
    "no reading for a while": ([64], "ok", Phase.IDLE, True),
    "no reading for too long": ([65], "ok", Phase.IDLE, False),
    "a loss": ([LOST, 29], "lost", Phase.IDLE, True),
    "a loss that lasts": ([LOST, 30], "lost", Phase.STOPPING, True),
    "a loss, and the bus changes": ([LOST, NodeEvent.BUS_CHANGED], "lost", Phase.STOPPING, True),
    "only the bus changes": ([NodeEvent.BUS_CHANGED], "ok", Phase.IDLE, True),
    "a stall": ([Stalled("in a call")], "hung", Phase.IDLE, False),
    "a stall that ends": ([Stalled("in a call"), {}], "ok", Phase.IDLE, True),
    "a crash": ([CRASH], "crashed", Phase.NO_WORKER, False),
    "a kill": ([KILLED], "unwatched", Phase.NO_WORKER, False),
    "a kill of a sick GPU's worker": (
        [FAILING, FAILING, KILLED],
        "degraded",
        Phase.NO_WORKER,
        False,
    ),
    "a silent worker": ([Unwatched("silent")], "unwatched", Phase.IDLE, False),
    "a silent worker on a lost GPU": ([LOST, Unwatched("silent")], "lost", Phase.IDLE, False),
    "only new workers fail": (
        [NO_DRIVER, NodeEvent.DRIVER_UP],
        "unwatched",
        Phase.NO_WORKER,
        False,
    ),
    "the driver goes": ([NO_DRIVER], "starting", Phase.NO_WORKER, False),
    "the driver goes after a loss": ([LOST, NO_DRIVER], "lost", Phase.NO_WORKER, False),
    "a release is asked for": ([NodeEvent.RELEASE_ASKED], "ok", Phase.STOPPING, True),
    "a release with its worker left": (
        [NodeEvent.RELEASE_ASKED, NodeEvent.RELEASE_DONE],
        *("ok", Phase.STOPPING, True),
    ),
    "a release": ([Exited(None), NodeEvent.RELEASE_DONE], "released", Phase.NO_WORKER, False),
    "a release ends": (
        [Exited(None), NodeEvent.RELEASE_DONE, NodeEvent.RELEASE_ENDED],
        *("starting", Phase.NO_WORKER, False),
    ),
    "vfio takes it": ([VFIO], "ok", Phase.STOPPING, True),
    "vfio has it": ([VFIO, Exited(None)], "passthrough", Phase.NO_WORKER, False),
    "vfio keeps it through a release": (
        [VFIO, Exited(None), NodeEvent.RELEASE_DONE, NodeEvent.RELEASE_ENDED],
        *("passthrough", Phase.NO_WORKER, False),
    ),
    "vfio returns it": ([VFIO, Exited(None), BOUND], "starting", Phase.NO_WORKER, False),
}


@pytest.mark.parametrize("name", TRANSITIONS)
def test_each_transition(name):
    steps, *expected = TRANSITIONS[name]
    gpu = Story({}, *steps).gpu
    assert [
        gpu.state,
        gpu.phase,
        gpu.snapshot().answers.get(TEMPERATURE, STALE) != STALE,
    ] == expected


def test_a_worker_that_keeps_dying_is_replaced_ever_more_slowly_until_one_lasts():
    story, waits = Story({}), []
    for lifetime in (0, 0, 0, 0, 60):
        story.then({}, lifetime, CRASH)
        waits.append(next(s for s in range(99) if story.gpu.needs_worker(story.now + s)))
    assert waits == [1, 2, 4, 8, 1]


def test_a_snapshot_changes_nothing():
    story = Story({}, XidEvent(94))
    before = copy.deepcopy(story.gpu.history)
    assert story.gpu.snapshot() == story.gpu.snapshot()
    assert story.gpu.history == before


def test_the_history_alone_carries_a_card_into_another_process():
    saved = pickle.dumps(Story({}, XidEvent(119)).gpu.history)
    stops_answering = {TEMPERATURE: UNSUPPORTED}
    story = Story(stops_answering, stops_answering, history=pickle.loads(saved))
    assert story.reasons == {"xid_119", "gpu_degraded"}
    assert Story(stops_answering, stops_answering).reasons == set()


class Node:
    """A collector over a pool of workers that answer only when a test says so."""

    def __init__(self, gpus):
        self.workers, self._inbox, self.now = [], deque(), 1000.0
        self.collector = Collector(self, CollectSettings(TIMING), self.now, in_container=False)
        self.step()
        [discovery] = self.workers
        self.say(discovery, Started(), Discovered(gpus, {}))
        for worker in self.workers[1:]:
            self.say(worker, Started())
            self.answer(worker)
        self.workers.remove(discovery)
        self.say(discovery, Exited(None))

    def spawn(self, job):
        self.workers.append(worker := FakeWorker(self))
        return worker

    def messages(self):
        while self._inbox:
            yield self._inbox.popleft()

    def say(self, worker, *messages):
        worker.started, worker.busy = True, False
        self._inbox.extend((worker, message) for message in messages)
        self.step()

    def answer(self, worker):
        self.say(worker, Reading(WELL, self.now, 0.0))

    def step(self):
        self.deadline = self.collector.step(self.now, has_news=bool(self._inbox))
        assert self.deadline > self.now

    def until(self, condition):
        """Step only at the deadlines, and return how long that took."""
        began = self.now
        while not condition():
            self.now = self.deadline
            self.step()
            assert self.now < began + 3600
        return self.now - began

    @property
    def states(self):
        return [gpu.status.state for gpu in self.collector.snapshot.gpus]


class FakeWorker:
    pid, call, on_gpu = 0, "nvmlDeviceGetPowerUsage", True
    stopped = started = dismissed = killed = gone = False

    def __init__(self, node):
        self._node, self._since, self.busy = node, node.now, True

    def waiting_since(self):
        return self._since if self.busy else None

    def send(self, request):
        assert isinstance(request, Read)
        self._since, self.busy = self._node.now, True

    def dismiss(self):
        self.dismissed = True

    def kill(self):
        self.killed = True


def test_the_step_asks_to_run_again_at_each_limit_and_no_later():
    node = Node(gpus=2)
    stuck, neighbour = node.workers
    assert node.until(lambda: stuck.busy) == TIMING.interval
    node.answer(neighbour)
    assert node.until(lambda: neighbour.busy) == TIMING.read_timeout / 2
    node.answer(neighbour)
    assert node.until(lambda: node.states == ["hung", "ok"]) == TIMING.read_timeout / 2
    assert node.collector.snapshot.fault is None
    assert node.until(lambda: stuck.killed) == TIMING.kill_after - TIMING.read_timeout


@pytest.mark.parametrize("pause", [0.3, 0.5, 0.8, 0.95, 1.6, 20])  # times --read-timeout
@pytest.mark.parametrize("before", [0.1, 0.3, 0.55, 0.8])
def test_a_pause_of_any_length_at_any_time_in_a_call_is_not_counted(before, pause):
    node, limit = Node(gpus=1), TIMING.read_timeout
    node.until(lambda: node.workers[0].busy)
    stopped_at = node.now + before * limit
    node.until(lambda: node.deadline > stopped_at)
    node.now = stopped_at + pause * limit
    node.step()
    rest = node.until(lambda: node.states == ["hung"])
    assert before + rest / limit == pytest.approx(1, abs=0.051)


def test_a_healthy_node_is_stepped_no_more_often_than_the_host_is_polled():
    node = Node(gpus=8)
    node.until(lambda: node.now > 1001)
    assert node.deadline - node.now == pytest.approx(TIMING.poll)


def test_a_step_at_which_only_readings_are_due_asks_for_them_and_puts_off_no_limit():
    node = Node(gpus=2)
    node.now += 1  # From here on, its looks do not fall on the beat of the readings.
    node.answer(node.workers[0])
    node.until(lambda: node.deadline == 1000 + TIMING.interval)
    before = node.collector.snapshot
    node.until(lambda: all(worker.busy for worker in node.workers))
    assert (node.now, node.collector.snapshot is before) == (1000 + TIMING.interval, True)
    assert node.until(lambda: node.states == ["hung", "hung"]) == pytest.approx(TIMING.read_timeout)


def test_a_mode_that_changes_between_two_calls_of_a_reading_degrades_nothing():
    on, off, gone = {ECC_MODE: 1}, {ECC_MODE: 0}, {ECC_MODE: 0, TEMPERATURE: UNSUPPORTED}
    assert Story(on, off, gone, gone, gone).gpu.state == "ok"
    assert Story(on, off, off, gone, gone).gpu.state == "degraded"
