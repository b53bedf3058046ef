"""The exporter under test, and everything around it that a fault can reach."""

import contextlib
import ctypes
import itertools
import mmap
import subprocess
import tempfile
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tools.harness.engine import EngineThread
from tools.harness.exporter import ExporterProcess
from tools.harness.kubelet import FakeKubelet, pod
from tools.harness.nodes import DeadMount, NodeFile
from tools.soak import values
from tools.soak.launcher import Launcher
from tools.soak.page import TimedScrape
from tools.soak.processes import ExporterSession
from tools.soak.scraper import Scraper
from tools.soak.truth import Excuse, GroundTruth, PodAssignment
from tools.soak.verdicts import POLICY, Earned, Repair

INTERVAL, READ_TIMEOUT = 0.1, 2.0
MAX_AGE = 2 * INTERVAL + READ_TIMEOUT
WEB_CONFIG = "http_server_config: {headers: {X-Frame-Options: deny}}\n"

# The time limits are short so that faults end soon, but long enough for a busy machine.
_FLAGS = {
    "--address": "127.0.0.1:0",
    "--collect-interval": round(1000 * INTERVAL),
    "--read-timeout": round(1000 * READ_TIMEOUT),
    "--init-timeout": 5000,
    "--kill-after": 7000,
    "--web-read-timeout": "4s",
    "--web-write-timeout": "4s",
}
_SETTLE_SECONDS = 0.1  # A reading that is already under way must not pass for a new one.


class ShiftedClock:
    """Owns the offset that clock.c adds to the exporter's wall clock. The engine follows it."""

    def __init__(self, directory: Path) -> None:
        library, shift = directory / "clock.so", directory / "clock"
        source = Path(__file__).with_name("clock.c")
        flags = ("-shared", "-fPIC", "-Wall", "-Werror")
        subprocess.run(["gcc", *flags, "-o", library, source], check=True)
        shift.write_bytes(bytes(ctypes.c_int64()))
        with shift.open("r+b") as file:
            self._shift = ctypes.c_int64.from_buffer(mmap.mmap(file.fileno(), 0))
        self.environment: dict[str, object] = {"LD_PRELOAD": library, "SOAK_CLOCK": shift}

    def now(self) -> float:
        return time.time() + self._shift.value

    def jump(self, seconds: int) -> int:
        """Move the clock, and return how far it now is from the machine's."""
        self._shift.value += seconds
        return self._shift.value


class Testbed:
    """The system under test and its surroundings.

    It owns the exporter, its node, engine, kubelet and files, the scraper and the ground truth.
    Faults call it from several threads at once.
    """

    def __init__(self, directory: Path, gpus: int, stack: contextlib.ExitStack) -> None:
        """Start everything. `stack` stops it again."""
        self.mount = DeadMount(files := directory / "mount")
        self.counters, self.kmsg = files / "counters.csv", files / "kmsg"
        self.release_file, self.web_config = files / "release", files / "web.yaml"
        self.state_dir, self._policy = files / "state", files / "policy.yaml"
        self._policy.write_text(POLICY)
        self.web_config.write_text(WEB_CONFIG)
        self.counters.write_text(values.counters_file())
        self.kmsg.touch()
        self.clock = ShiftedClock(directory)
        self._node, self._editing = NodeFile(directory / "node.toml", gpus), threading.Lock()
        self._faults: list[dict[str, Any]] = []
        self._engine_table: dict[str, object] = {}
        # A socket's path has at most 107 bytes, so the kubelet gets a directory of its own.
        short = stack.enter_context(tempfile.TemporaryDirectory())
        self.kubelet = FakeKubelet(Path(short, "kubelet.sock"))
        self._pods: dict[int, str] = {}
        self._pod_numbers = itertools.count()

        self.truth = GroundTruth(gpus, MAX_AGE, launched=time.monotonic())
        self.write_cards()
        self.engine = stack.enter_context(EngineThread(self._node, wall_clock=self.clock.now))
        self.truth.engine_record, self.truth.engine_epoch = self.engine.record, self.engine.epoch
        self.launcher = self._make_launcher(directory)
        self.log = self.launcher.log
        self.launcher.start()
        stack.callback(self.launcher.close)
        self.kubelet.start()
        stack.callback(self.kubelet.stop)
        self.scraper = Scraper(self.launcher.await_url(), self.truth)
        stack.callback(self.scraper.stop)
        self.until = self.scraper.until

    @property
    def exporter(self) -> ExporterProcess:
        return self.launcher.exporter

    @property
    def tree(self) -> ExporterSession:
        return self.launcher.tree

    def _make_launcher(self, directory: Path) -> Launcher:
        files = {
            "--simulate": self._node,
            "--remote-hostengine-info": self.engine.address,
            "--collectors": self.counters,
            "--kmsg": self.kmsg,
            "--state-dir": self.state_dir,
            "--policy-file": self._policy,
            "--release-file": self.release_file,
            "--web-config-file": self.web_config,
            "--pod-resources-kubelet-socket": self.kubelet.path,
        }
        flags = ["--kubernetes", "--debug", *itertools.chain(*_FLAGS.items(), *files.items())]
        clock, mount = self.clock.environment, self.mount.env
        env = clock | mount | {"LD_PRELOAD": f"{clock['LD_PRELOAD']}:{mount['LD_PRELOAD']}"}
        return Launcher(directory, flags, env)

    def warm_up(self) -> None:
        self._await_recovery(self.truth.gpus, Excuse.GAP)
        self.give_to_new_pods(self.truth.gpus)
        self.scraper.checking = True

    def write_cards(self) -> None:
        """Give the simulator the cards and energy counters that the ground truth has."""
        truth = self.truth
        for gpu in truth.gpus:
            answers = values.answers(gpu, truth.cards[gpu], truth.energy_starts[gpu])
            self.change_gpu(gpu, answers=answers)

    def change_node(self, **settings: Any) -> None:
        with self._editing:
            self._node.change(**settings)

    def change_gpu(self, gpu: int, **settings: Any) -> None:
        with self._editing:
            self._node.change_gpu(gpu, **settings)

    def change_engine(self, **settings: object) -> None:
        self._engine_table |= settings
        self.change_node(engine=dict(self._engine_table))

    def injecting(self, kind: str, **settings: Any) -> contextlib.AbstractContextManager[None]:
        return self.injecting_together([{"kind": kind, **settings}])

    @contextlib.contextmanager
    def injecting_together(self, faults: list[dict[str, Any]]) -> Iterator[None]:
        """Add these faults of the simulator's to those in force, until the block ends."""
        with self._editing:
            self._faults += faults
            self._node.set_faults(*self._faults)
        yield
        with self._editing:
            self._faults = [fault for fault in self._faults if fault not in faults]
            self._node.set_faults(*self._faults)

    @contextlib.contextmanager
    def allowing(self, excuse: Excuse, *gpus: int) -> Iterator[None]:
        """Excuse these GPUs, or all, during the block, and wait for them to recover after it."""
        excused = gpus or self.truth.gpus
        self.truth.begin_fault(excused, excuse)
        yield
        self._await_recovery(excused, excuse)

    def _await_recovery(self, gpus: Collection[int], excuse: Excuse) -> None:
        waiting, cleared = set(gpus), time.monotonic() + _SETTLE_SECONDS

        def all_recovered(page: TimedScrape) -> bool:
            for gpu in sorted(waiting):
                if page.is_complete(gpu) and self.truth.read_since(page, gpu, cleared):
                    waiting.remove(gpu)
                    self.truth.end_fault(gpu, excuse, page.received)
            return not waiting

        self.until(f"GPUs {sorted(gpus)} to recover", all_recovered)

    def await_reading(self, gpu: int) -> None:
        now = time.monotonic() + _SETTLE_SECONDS
        self.until(f"a reading of GPU {gpu}", lambda page: self.truth.read_since(page, gpu, now))

    def earn(self, gpu: int, reason: str) -> Earned:
        """Allow a verdict from now on."""
        return self.truth.verdicts.earn(self.truth.cards[gpu], reason, time.monotonic())

    def await_verdict(self, gpu: int, earned: Earned) -> None:
        """Wait for a verdict, and require it from then on."""
        page = self.until(f"{earned.reason} on GPU {gpu}", lambda page: earned.is_on(page, gpu))
        self.truth.verdicts.note_served(earned, page.received)

    def begin_repair(self, repair: Repair, *gpus: int) -> list[Earned]:
        """Let the verdicts go that this ends on these GPUs, or on every card, and return them."""
        truth = self.truth
        cards = [truth.cards[gpu] for gpu in gpus] or [*truth.cards, truth.spare_card]
        return truth.verdicts.begin_repair(cards, repair, time.monotonic())

    def forbid(self, mended: list[Earned]) -> None:
        """Call this once the exporter has had its chance to see their repair."""
        self.truth.verdicts.end(mended, time.monotonic())

    def await_state(self, gpu: int, state: str) -> TimedScrape:
        return self.until(f"GPU {gpu} to be {state}", lambda page: page.state(gpu) == state)

    def await_value(self, value: float, name: str, **labels: object) -> None:
        what = f"{name} {labels} to be {value}"
        self.until(what, lambda page: page.value(name, **labels) == value)

    def give_to_new_pods(self, gpus: Collection[int]) -> None:
        self._assign_pods({gpu: f"job-{next(self._pod_numbers)}" for gpu in gpus})

    def show_pods_again(self) -> None:
        """Wait until a new exporter has the pods, on the cards that are now in their slots."""
        self._assign_pods(dict(self._pods))

    def end_pods(self, gpus: Collection[int]) -> None:
        self._assign_pods(dict.fromkeys(gpus))

    def _assign_pods(self, pods: dict[int, str] | dict[int, None]) -> None:
        ending = {self._pods.pop(gpu) for gpu in pods if gpu in self._pods} - {*pods.values()}
        for gpu, name in pods.items():
            self.truth.assignments.pop(gpu, None)
            if name:
                self._pods[gpu], self.truth.pod_gpus[name] = name, gpu
        self.kubelet.pods = [pod(name, self.truth.cards[gpu]) for gpu, name in self._pods.items()]

        def shown(page: TimedScrape) -> bool:
            held = {gpu: page.of(gpu, "nvml_workload_info") for gpu in pods}
            return all({s.labels["pod"] for s in held[g]} == {pods[g]} - {None} for g in pods)

        now = self.until(f"the pods {pods}", shown).received
        self.truth.pod_ends |= dict.fromkeys(ending, now)
        self.truth.assignments |= {
            gpu: PodAssignment(name, now) for gpu, name in pods.items() if name
        }
