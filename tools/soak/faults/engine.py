"""Faults of DCGM's host engine. They may cost its own values, and nothing else."""

import contextlib
import random
import time
from collections.abc import Iterator

from exporter.simulator.engine_table import NONSENSE_KINDS
from tools.soak import values
from tools.soak.page import TimedScrape
from tools.soak.testbed import READ_TIMEOUT, Testbed

_REFUSALS = ("no_module", "not_root", "counters_taken", "no_nvml", "unknown_words", "other_node")
_LAG_SECONDS = 0.02


def go_away(testbed: Testbed, _gpu: int, rng: random.Random) -> None:
    with _failing(testbed, rng.choice(("down", "silent", "slow")), seconds=READ_TIMEOUT + 1):
        pass


def stop_measuring(testbed: Testbed, _gpu: int, rng: random.Random) -> None:
    with _failing(testbed, rng.choice(("paused", "frozen", "gpu_lost"))):
        pass


def talk_nonsense(testbed: Testbed, _gpu: int, rng: random.Random) -> None:
    with _failing(testbed, rng.choice(NONSENSE_KINDS)):
        pass


def restart_and_refuse(testbed: Testbed, _gpu: int, rng: random.Random) -> None:
    """Restart it as another release, which at first refuses the watch."""
    with _failing(testbed, rng.choice(_REFUSALS)):
        testbed.engine.stop()
        testbed.change_engine(version=rng.choice(("3.3.9", "4.2.3", "4.6.0")))
        before = (commands := testbed.engine.record.commands).copy()
        testbed.engine.start()
        # Another node's engine refuses nothing, and is asked for its GPUs on one connection.
        tries = ("login", "gpus")
        testbed.until("a second try", lambda _: any(commands[c] > before[c] + 1 for c in tries))


def lag(testbed: Testbed, _gpu: int, _: random.Random) -> None:
    """Make replies a little late, and split them. That excuses nothing."""
    testbed.change_engine(faults=[{"kind": "split"}, {"kind": "slow", "seconds": _LAG_SECONDS}])
    _await_values(testbed)
    testbed.change_engine(faults=[])


@contextlib.contextmanager
def _failing(testbed: Testbed, kind: str, **settings: object) -> Iterator[None]:
    """Begin a fault, and run the block. Then wait for the source to fall, and to recover."""
    truth = testbed.truth

    def has_fallen(page: TimedScrape) -> bool:
        served = any(page.of(gpu, values.ACTIVE) for gpu in truth.on_engine)
        return page.engine_up == 0 and not served

    truth.begin_engine_fault()
    testbed.change_engine(faults=[{"kind": kind, **settings}])
    yield
    testbed.until(f"the source dcgm to fall, for {kind}", has_fallen)
    testbed.change_engine(faults=[])
    _await_values(testbed)
    truth.end_engine_fault(testbed.until("the source dcgm", lambda page: page.engine_up).received)


def _await_values(testbed: Testbed) -> None:
    """Wait until each of the engine's GPUs has had a value that was measured after now."""
    truth, now = testbed.truth, time.monotonic()
    for gpu in truth.on_engine:

        def is_new(page: TimedScrape, gpu: int = gpu) -> bool:
            return any(truth.engine_epoch + seconds > now for seconds in page.engine_clocks(gpu))

        testbed.until(f"a new value from the engine for GPU {gpu}", is_new)
