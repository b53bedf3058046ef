"""Record what the soak has done to the node, so that pages can be checked against it."""

import math
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from enum import IntEnum, auto
from typing import NamedTuple

from exporter.simulator.engine.watches import StandInRecord
from tools.soak import values
from tools.soak.page import TimedScrape
from tools.soak.verdicts import Verdicts


class BreachError(Exception):
    """The exporter failed one of the soak's checks."""


class Excuse(IntEnum):
    """The most that a page may say against a GPU during a fault. Each includes those before it."""

    GAP = auto()  # The trouble is the exporter's own, so values may only be missing.
    DOWN = auto()  # It is the driver's, so the GPU may show a fault too.
    ACTION = auto()  # It is the GPU's own, so its state may have an action.


class PodAssignment(NamedTuple):
    """A device that the stand-in kubelet has given to a pod."""

    pod: str
    since: float  # A page first showed the pod at this time.


class GroundTruth:
    """The cards, faults, Xids and pods that the GPUs really have. All its times are monotonic."""

    def __init__(self, gpus: int, max_age: float, launched: float) -> None:
        self.gpus, self.max_age = range(gpus), max_age
        self.began = launched
        # The simulator's clock, which begins again with each exporter, started between these two.
        self.earliest_epoch, self.latest_epoch = launched, math.inf
        self.xids = Counter[tuple[int, int]]()  # By GPU and code, since this exporter started.
        self.earlier_xids = 0
        self.verdicts = Verdicts()
        self.cards = [values.uuid(gpu) for gpu in self.gpus]
        self.spare_card = "GPU-spare"
        self.replaced: dict[int, str] = {}  # The exporter may not have seen this card go yet.
        self.energy_starts = [values.days_of_energy(gpu) for gpu in self.gpus]
        self.assignments: dict[int, PodAssignment] = {}  # A GPU that is changing pods has none.
        self.pod_gpus: dict[str, int] = {}
        self.pod_ends: dict[str, float] = {}
        self.clock_set_at = -math.inf
        self.on_engine = [gpu for gpu in self.gpus if not values.has_gpm(gpu)]
        self.engine_record, self.engine_epoch = StandInRecord(), launched
        self._engine_well_since = launched
        # This has each series' last value, by GPU and name, and then by labels.
        self.counters: dict[tuple[str | None, str], dict[object, float]] = defaultdict(dict)
        # Starting up counts as each GPU's first fault.
        self._faults = Counter((gpu, Excuse.GAP) for gpu in self.gpus)
        self._ended: dict[tuple[int, Excuse], float] = defaultdict(lambda: launched)
        self._lock = threading.Lock()

    def note_exit(self, now: float) -> None:
        """Begin the simulator's clock and the exporter's counters again. Energy goes on."""
        for gpu in self.gpus:
            used = values.milliwatts(gpu) * (now - self.earliest_epoch)
            self.energy_starts[gpu] += math.ceil(used)
        self.earliest_epoch, self.latest_epoch = now, math.inf
        self.earlier_xids += self.xids.total()
        self.xids.clear()
        self.counters.clear()
        self.assignments.clear()

    def let_days_pass(self) -> None:
        """Between two exporters, age the cards that were started lately, so that a reset shows."""
        for gpu in self.gpus:
            self.energy_starts[gpu] = max(self.energy_starts[gpu], values.days_of_energy(gpu))

    def seconds_run(self, now: float) -> float:
        """Return the least that the simulator's clock can show."""
        return max(0.0, now - self.latest_epoch)

    def age(self, gpu: int, now: float) -> float:
        """Return for how many seconds this GPU has run, by its energy counter."""
        return self.energy_starts[gpu] / values.milliwatts(gpu) + self.seconds_run(now)

    def restart_energy(self, gpu: int, now: float) -> None:
        """Call this only while no page can have the GPU's values."""
        self.energy_starts[gpu] = -math.floor(values.milliwatts(gpu) * self.seconds_run(now))
        self.counters.pop((str(gpu), values.ENERGY), None)

    def learn(self, page: TimedScrape) -> None:
        for gpu in self.gpus:
            self.verdicts.note_escalations(page, gpu)
        self._learn_epoch(page)

    def _learn_epoch(self, page: TimedScrape) -> None:
        """Narrow down when the simulator started, since no value arrives before it is read."""
        shown = [seconds for gpu in self.gpus for seconds in page.clocks(gpu)]
        self.latest_epoch = min([self.latest_epoch, *(page.received - each for each in shown)])

    def read_since(self, page: TimedScrape, gpu: int, moment: float) -> bool:
        return any(self.latest_epoch + seconds > moment for seconds in page.clocks(gpu))

    def without(self, excuse: Excuse, page: TimedScrape) -> list[int]:
        """Return the GPUs that have had no fault to excuse that since before the page's request."""

        def lacks(gpu: int) -> bool:
            keys = ((gpu, each) for each in Excuse if each >= excuse)
            return not any(self._faults[key] or self._ended[key] > page.sent for key in keys)

        with self._lock:
            return [gpu for gpu in self.gpus if lacks(gpu)]

    def engine_is_well(self, page: TimedScrape) -> bool:
        return self._engine_well_since <= page.sent

    def begin_engine_fault(self) -> None:
        self._engine_well_since = math.inf

    def end_engine_fault(self, moment: float) -> None:
        self._engine_well_since = moment

    def begin_fault(self, gpus: Collection[int], excuse: Excuse) -> None:
        with self._lock:
            self._faults.update((gpu, excuse) for gpu in gpus)
        for gpu in gpus if excuse is Excuse.ACTION else ():
            self.verdicts.note_sickness(self.cards[gpu], +1, time.monotonic())

    def end_fault(self, gpu: int, excuse: Excuse, moment: float) -> None:
        with self._lock:
            self._faults[gpu, excuse] -= 1
            self._ended[gpu, excuse] = max(self._ended[gpu, excuse], moment)
        if excuse is Excuse.ACTION:
            self.verdicts.note_sickness(self.cards[gpu], -1, moment)
