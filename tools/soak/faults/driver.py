"""Faults of the driver, and others that change what NVML sees as a whole."""

import contextlib
import random
import time
from collections.abc import Iterator

import psutil

from tools.soak.processes import TEMPLATE
from tools.soak.testbed import Testbed
from tools.soak.truth import BreachError, Excuse
from tools.soak.verdicts import Repair

SICKNESSES = {"err": "degraded", "lost": "lost", "reset_required": "reset_required"}
_BUS_SCAN_SECONDS = 1.5  # The exporter looks at the bus once in this time, with some to spare.


def release(testbed: Testbed, gpu: int, rng: random.Random) -> None:
    """Release a faulty GPU, whose verdict must stand meanwhile. It is well afterwards."""
    kind, state = rng.choice(list(SICKNESSES.items()))
    with (
        testbed.allowing(Excuse.GAP),
        testbed.allowing(Excuse.ACTION, gpu),
        contextlib.ExitStack() as fault,
    ):
        mended = [earned := testbed.earn(gpu, f"gpu_{state}")]
        fault.enter_context(testbed.injecting(kind, gpu=gpu))
        testbed.await_verdict(gpu, earned)
        with released(testbed):
            fault.close()
            earned.mending_at = time.monotonic()
            if state == "reset_required":  # Of these states, only its end is a sign of a reset.
                mended += testbed.begin_repair(Repair.RESET, gpu)
    testbed.forbid(mended)


def kill_while_starting(testbed: Testbed, _gpu: int, rng: random.Random) -> None:
    """Kill three processes as they start: the template, discovery or workers."""
    with testbed.allowing(Excuse.GAP):
        with released(testbed):
            pass
        killed = 0
        while killed < 3:
            time.sleep(rng.uniform(0.02, 0.15))
            if children := testbed.tree.root.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    rng.choice(children).kill()
                    killed += 1


def leave_the_bus(testbed: Testbed, gpu: int, rng: random.Random) -> None:
    """Remove a GPU. The others move up in NVML's order, which must not affect their series."""
    kind = rng.choice(("unlisted", "off_bus", "passthrough"))
    with testbed.allowing(Excuse.ACTION, gpu), testbed.injecting(kind, gpu=gpu):
        _await_count(testbed, len(testbed.truth.gpus) - 1)
        # The other two are bound to the driver anew, which is a reset.
        mended = [] if kind == "off_bus" else testbed.begin_repair(Repair.RESET, gpu)
    _await_count(testbed, len(testbed.truth.gpus))
    testbed.await_reading(gpu)
    testbed.forbid(mended)


def bad_upgrade(kind: str, reason: str, testbed: Testbed, _gpu: int, _: random.Random) -> None:
    """Release the GPUs and then break the driver, since only a new process meets this fault."""
    with testbed.allowing(Excuse.DOWN), contextlib.ExitStack() as fault:
        with released(testbed):
            fault.enter_context(testbed.injecting(kind))
        _await_driver(testbed, reason)


def break_while_running(
    kind: str, reason: str, testbed: Testbed, _gpu: int, rng: random.Random
) -> None:
    with testbed.allowing(Excuse.DOWN), testbed.injecting(kind):
        _await_driver(testbed, reason)
        time.sleep(rng.uniform(0, 0.5))


def unload(testbed: Testbed, gpu: int, rng: random.Random) -> None:
    """Reload the driver. That is a reset only if the exporter looks at the bus in between."""
    testbed.begin_repair(Repair.RESET)
    break_while_running("driver_not_loaded", "driver_not_loaded", testbed, gpu, rng)
    end = time.monotonic() + _BUS_SCAN_SECONDS
    testbed.until("a look at the bus", lambda page: page.sent > end and not page.starved)


def crash_in_every_worker(testbed: Testbed, _gpu: int, _: random.Random) -> None:
    crashes = [{"kind": "crash", "gpu": gpu} for gpu in testbed.truth.gpus]
    with testbed.allowing(Excuse.DOWN), testbed.injecting_together(crashes):
        _await_driver(testbed, "crashed")


def slow_driver(testbed: Testbed, gpu: int, rng: random.Random) -> None:
    """Make each call slow. A reading then takes longer than the limit, though no call does."""
    with testbed.allowing(Excuse.GAP), testbed.injecting("slow", seconds=rng.uniform(0.3, 0.6)):
        testbed.await_value(1, "nvml_driver_slow", gpu=gpu)
        testbed.await_reading(gpu)


def back_but_slow(testbed: Testbed, _gpu: int, _: random.Random) -> None:
    """End a hang of the driver with calls that are slow, and no longer late."""
    with testbed.allowing(Excuse.DOWN), testbed.injecting("slow", seconds=0.4):
        with testbed.injecting("block"):
            _await_driver(testbed, "hung")
        _await_driver(testbed, "up")


@contextlib.contextmanager
def released(testbed: Testbed) -> Iterator[None]:
    testbed.release_file.touch()
    _await_driver(testbed, "released")
    if left := {name for _, name in testbed.tree.members()} - {"exporter", TEMPLATE}:
        raise BreachError(f"the GPUs are said to be released, but there is still {sorted(left)}")
    testbed.until(
        "the engine to have no connection", lambda _: not testbed.engine.record.connections
    )
    yield
    testbed.release_file.unlink()


def _await_driver(testbed: Testbed, reason: str) -> None:
    testbed.until(f"the driver to be {reason}", lambda page: page.driver == reason)


def _await_count(testbed: Testbed, gpus: int) -> None:
    testbed.await_value(gpus, "nvml_gpus", source="nvml")
