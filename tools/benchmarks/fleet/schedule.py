"""Which job is on each GPU of a made-up fleet, and how it fares. Times count scrapes from 0."""

import random
from collections.abc import Iterator
from typing import NamedTuple

from tools.benchmarks.fleet.template import Condition

INTERVAL = 15  # seconds, as in the chart
MINUTE = 60 // INTERVAL
SCRAPES = 6 * 60 * MINUTE
END = 1_767_247_200  # Any time in the past will do, at which Prometheus would end a block.

# For each size of job, how many run side by side. The sizes add up to 2,000 GPUs.
_LANES = {1024: 1, 256: 1, 64: 2, 32: 4, 8: 32, 4: 16, 2: 24, 1: 96}
_LONG_FROM = 256  # A job of this size runs to the end, which is the worst case for its report.
_NAMESPACES = 20
# How a job ends. Of one that stalls, the first GPU is idle if there are several.
_FATES = {Condition.WORKING: 0.8, Condition.IDLE: 0.1, Condition.STALLED: 0.1}
_TROUBLES = {None: 0.98, Condition.SLOW: 0.01, Condition.SICK: 0.007, Condition.LOST: 0.003}


class Job(NamedTuple):
    """A job, which runs from `start` until just before `end`."""

    name: str
    namespace: str
    start: int
    end: int


class Stint(NamedTuple):
    """A time in which nothing about a GPU changes."""

    start: int
    end: int
    condition: Condition
    job: Job | None = None


def seconds(scrape: int) -> int:
    """Return a scrape's Unix time. The last one is at END."""
    return END - (SCRAPES - 1 - scrape) * INTERVAL


def long_job(size: int) -> str:
    return f"pretrain-{size}"


def gpus() -> Iterator[list[Stint]]:
    """Yield the stints of each GPU in turn. They are the same in every run."""
    chance = random.Random(1)
    for size, lanes in _LANES.items():
        for _ in range(lanes):
            jobs = list(_jobs(size, chance))
            for rank in range(size):
                yield list(_stints(jobs, rank == 0 and size > 1, chance))


def _jobs(size: int, chance: random.Random) -> Iterator[tuple[Job, Condition]]:
    end = 0
    while (start := end + chance.randint(1, 15) * MINUTE) < SCRAPES:
        end = min(SCRAPES, start + chance.randint(10, 150) * MINUTE)
        name = f"train-{chance.getrandbits(32):08x}"
        if size >= _LONG_FROM:
            name, end = long_job(size), SCRAPES
        [fate] = chance.choices(list(_FATES), list(_FATES.values()))
        yield Job(name, f"team-{chance.randrange(_NAMESPACES)}", start, end), fate


def _stints(
    jobs: list[tuple[Job, Condition]], is_leader: bool, chance: random.Random
) -> Iterator[Stint]:
    free = 0
    for job, fate in jobs:
        [trouble] = chance.choices(list(_TROUBLES), list(_TROUBLES.values()))
        own = Condition.IDLE if is_leader and fate is Condition.STALLED else fate
        turn = (job.start + job.end) // 2
        yield Stint(free, job.start, Condition.FREE)
        yield Stint(job.start, turn, Condition.WORKING, job)
        yield Stint(turn, free := job.end, trouble or own, job)
    if free < SCRAPES:
        yield Stint(free, SCRAPES, Condition.FREE)
