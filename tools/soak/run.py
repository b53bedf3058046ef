"""Run rounds of faults with a checkpoint after each, until the quota is met or a check fails.

Restarts hide leaks, so one exporter runs until the quota is met, and the rounds that end it come
last. A fault counts once it has been seen to take effect and to clear.
"""

import random
import signal
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from tools.soak import schedule, trends
from tools.soak.faults import KINDS, Resource
from tools.soak.schedule import ScheduledFault, SoakSize
from tools.soak.testbed import Testbed
from tools.soak.trends import Checkpoint
from tools.soak.truth import BreachError


@dataclass
class FaultRecord:
    """When a fault began and ended, in seconds into the run. It ends once it has cleared."""

    step: ScheduledFault
    began: float
    ended: float | None = None


class Soak:
    """One run. It owns the history of its faults and its checkpoints."""

    def __init__(self, testbed: Testbed, size: SoakSize, seed: int) -> None:
        self.testbed, self.size, self.seed = testbed, size, seed
        self.history: list[FaultRecord] = []
        self.checkpoints: list[Checkpoint] = []
        self._log_lines, self._starts = 0, 1  # These are as of the last checkpoint.

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.testbed.truth.began

    @property
    def faults(self) -> Counter[str]:
        return Counter(record.step.kind for record in self.history if record.ended)

    def run(self) -> Iterator[Checkpoint]:
        """Yield a checkpoint after each round. A failed check raises BreachError."""
        self.testbed.warm_up()
        self._checkpoint([])
        for steps in schedule.rounds(self.size, self.seed):
            self._run_round(steps)
            self._checkpoint(steps)
            yield self.checkpoints[-1]
            if self._quota_is_met():
                break
            if self.seconds > 60 * self.size.minutes:
                raise BreachError(f"too few readings or faults in {self.size.minutes} minutes")
        for steps in schedule.restart_rounds(self.size, self.seed):
            self._run_round(steps)
            self._checkpoint(steps)
            yield self.checkpoints[-1]
        self._stop()

    def _quota_is_met(self) -> bool:
        size, faults = self.size, self.faults
        enough = self.testbed.log.readings >= size.readings and faults.total() >= size.faults
        return enough and all(KINDS[n].resource is Resource.NODE for n in KINDS.keys() - faults)

    def _run_round(self, steps: list[ScheduledFault]) -> None:
        """Inject several faults at once. Those that need the same resource keep their order."""
        users: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(self.size.at_once) as pool:
            for step in steps:
                earlier = [users[need] for need in step.needs if need in users]
                users |= dict.fromkeys(step.needs, pool.submit(self._inject, step, earlier))
            try:
                wait(users.values())
            except KeyboardInterrupt:
                self.testbed.scraper.fail("the soak was interrupted")
                raise

    def _inject(self, step: ScheduledFault, earlier: list[Future[None]]) -> None:
        wait(earlier)
        if (scraper := self.testbed.scraper).breach:
            return
        self.history.append(record := FaultRecord(step, self.seconds))
        try:
            KINDS[step.kind].run(self.testbed, step.gpu, random.Random(step.seed))
            record.ended = self.seconds
        except BreachError as error:
            scraper.fail(f"{step}: {error}")
        except Exception as error:
            scraper.fail(f"{step} could not be injected: {error!r}")

    def _checkpoint(self, steps: list[ScheduledFault]) -> None:
        testbed = self.testbed
        tree, gpus = testbed.tree, testbed.truth.gpus
        try:
            testbed.until("unexpected processes to exit", lambda _: not tree.unexpected(gpus))
        except BreachError as error:
            why = testbed.scraper.breach or f"{error}: {tree.unexpected(gpus)}"
            raise BreachError(why) from None
        page = testbed.until("every GPU", lambda page: all(map(page.is_complete, gpus)))
        resources = (KINDS[step.kind].resource for step in steps)
        everywhere = (Resource.DRIVER, Resource.TREE)
        gpu_faults = sum(len(gpus) if each in everywhere else 1 for each in resources)
        gpu_faults += len(gpus) * (testbed.launcher.starts - self._starts)
        testbed.log.catch_up()
        series, lines = trends.lasting_series(page), testbed.log.lines - self._log_lines
        self._log_lines, self._starts = testbed.log.lines, testbed.launcher.starts
        self.checkpoints.append(Checkpoint(self.seconds, tree.usage(), series, lines, gpu_faults))
        if breach := next(trends.breaches(self.checkpoints), None):
            raise BreachError(breach)

    def _stop(self) -> None:
        testbed = self.testbed
        testbed.scraper.stop()
        if testbed.scraper.breach:
            raise BreachError(testbed.scraper.breach)
        testbed.launcher.stop(signal.SIGTERM)
