"""Faults of the driver, which take every GPU with them."""

import contextlib
import random
import time
from collections.abc import Iterator

from soak.rig import Rig
from soak.tree import TEMPLATE
from soak.truth import BreachError


def release(rig: Rig, _gpu: int, dice: random.Random) -> None:
    with rig.troubling(*rig.truth.gpus), _released(rig):
        time.sleep(dice.uniform(0, 0.5))


def bad_upgrade(kind: str, reason: str, rig: Rig, _gpu: int, _: random.Random) -> None:
    """Only a new process meets these, so the GPUs are released first, as for an upgrade."""
    with rig.troubling(*rig.truth.gpus), contextlib.ExitStack() as fault:
        with _released(rig):
            fault.enter_context(rig.suffering(kind))
        _await_driver(rig, reason)


def under_the_workers(kind: str, reason: str, rig: Rig, _gpu: int, dice: random.Random) -> None:
    with rig.troubling(*rig.truth.gpus), rig.suffering(kind):
        _await_driver(rig, reason)
        time.sleep(dice.uniform(0, 0.5))


@contextlib.contextmanager
def _released(rig: Rig) -> Iterator[None]:
    rig.release_file.touch()
    _await_driver(rig, "released")
    if left := {name for _, name in rig.tree.members()} - {"exporter", TEMPLATE}:
        raise BreachError(f"the GPUs are said to be released, but there is still {sorted(left)}")
    yield
    rig.release_file.unlink()


def _await_driver(rig: Rig, reason: str) -> None:
    rig.until(f"the driver to be {reason}", lambda page: page.driver == reason)
