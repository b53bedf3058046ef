"""How much each workload's counters grew, exactly.

PromQL's increase() extrapolates, and misses what a counter held at its first sample. Fetching every
sample would take too long. So this fetches the last sample of each column, and every sample only
of a column in which an account began again from 0.
"""

import asyncio
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from exporter.job.labels import AccountKey, account_key, without_replica, without_target
from exporter.job.prometheus import (
    MINUTE,
    Grid,
    LabelSet,
    Point,
    PrometheusClient,
    TimeSeries,
    TimeSpan,
    equals,
    one_of,
)

HELD, IDLE, STALLED, UNKNOWN, SM, TENSOR = (
    f"nvml_workload_{what}_seconds_total"
    for what in ("gpu", "idle", "stalled", "unknown", "sm_active", "tensor_active")
)
ENERGY = "nvml_workload_energy_joules_total"
OF_TIME = (HELD, IDLE, STALLED, UNKNOWN)
EVERY_COUNTER = (*OF_TIME, SM, TENSOR, ENERGY)

_SPLIT_BY = (HELD, STALLED, IDLE, "activity")
_LOOK_BACK = 10 * MINUTE  # for what a counter held when the window began

_Samples: TypeAlias = dict[str, list[Point]]  # by the counter's name, or by UNKNOWN's `of`


class TimeSplit(NamedTuple):
    """GPU-seconds, by what was done in them."""

    working: float = 0.0
    stalled: float = 0.0
    idle: float = 0.0
    unknown: float = 0.0

    @classmethod
    def total(cls, parts: Iterable["TimeSplit"]) -> "TimeSplit":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def held(self) -> float:
        return sum(self)


@dataclass(frozen=True)
class StoredAccount:
    """What one workload had of one GPU or MIG instance, in each column."""

    labels: LabelSet
    growth: dict[str, list[float]]  # A counter that was never scraped is absent.
    is_older: bool  # It was open before the window.

    def grew(self, counter: str) -> float:
        return sum(self.growth.get(counter, ()))

    def known_seconds(self, counter: str, unknown_of: str) -> float:
        """Return the seconds in which this counter was measured."""
        return _remainder(self.grew(HELD), self.grew(unknown_of)) if counter in self.growth else 0.0

    def split(self) -> TimeSplit:
        return self._split(*map(self.grew, _SPLIT_BY))

    def timeline(self, step: int) -> list[TimeSplit]:
        """Split each column. One that lies between two scrapes has its share of the second."""
        never = [0.0] * len(self.growth[HELD])
        splits = list(map(self._split, *(self.growth.get(each, never) for each in _SPLIT_BY)))
        for earlier, later in pairwise([n for n, split in enumerate(splits) if split.held]):
            if 1 < (columns := later - earlier) <= 1 + MINUTE // step:
                share = TimeSplit(*(seconds / columns for seconds in splits[later]))
                splits[earlier + 1 : later + 1] = [share] * columns
        return splits

    def _split(self, held: float, stalled: float, idle: float, unknown: float) -> TimeSplit:
        """Only what is known to be nothing else is work."""
        rest = _remainder(held, stalled + idle + unknown)
        if STALLED in self.growth and IDLE in self.growth:
            return TimeSplit(rest, stalled, idle, unknown)
        return TimeSplit(0.0, stalled, idle, unknown + rest)


async def read(
    prometheus: PrometheusClient, counters: Sequence[str], matchers: str, since: int, grid: Grid
) -> dict[AccountKey, StoredAccount]:
    """Return each account's growth after `since`. What came before the grid is in its column 0.

    Only the counters of time are sure to have their growth in the right columns.
    """
    every = f"{one_of('__name__', counters)},{matchers}"

    async def columns(names: Iterable[str], part: Grid) -> list[list[TimeSeries]]:
        queries = (f"last_over_time({name}{{{matchers}}}{grid.range})" for name in names)
        return await asyncio.gather(*(prometheus.across(part, query) for query in queries))

    before, lowest, latest = await asyncio.gather(
        prometheus.at(since, f"last_over_time({{{every}}}[{_LOOK_BACK}ms])"),
        _lowest(prometheus, matchers, since, grid),
        columns((name for name in counters if name in OF_TIME), grid),
    )
    # A counter that never restarts has its total in the column in which its account ends.
    ends = (series.points[-1][0] for reply in latest for series in reply)
    ending = grid if lowest else grid.since(grid.column(min(ends, default=grid.start + 1)))
    latest += await columns((name for name in counters if name not in OF_TIME), ending)
    earlier, accounts = _by_account(before), _by_account(*latest)

    restarted: dict[tuple[str, int], set[AccountKey]] = defaultdict(set)
    for series in lowest:
        key = account_key(series.labels)
        known = [*earlier.get(key, {}).get(HELD, ()), *accounts.get(key, {}).get(HELD, ())]
        for time in _falls(series.points, known):
            restarted[series.labels.get("instance", ""), grid.column(time)].add(key)

    async def look_closely(instance: str, column: int, keys: Collection[AccountKey]) -> None:
        span = grid.span(column)
        query = f"{{{every},{equals('instance', instance)}}}{span.range}"
        found = _by_account(await prometheus.at(span.end, query))
        for key in keys & found.keys() & accounts.keys():
            for counter, points in found[key].items():
                others = (p for p in accounts[key].get(counter, ()) if p[0] != span.end)
                accounts[key][counter] = sorted([*others, *points])

    await asyncio.gather(*(look_closely(*where, keys) for where, keys in restarted.items()))
    starts = await _forerunners(prometheus, matchers, earlier | accounts, grid) | earlier
    return {
        key: _account(key, starts.get(key, {}), samples, grid, is_older=key in earlier)
        for key, samples in accounts.items()
        if HELD in samples
    }


def once_each(
    accounts: Iterable[tuple[AccountKey, StoredAccount]],
) -> dict[AccountKey, StoredAccount]:
    """Of the copies that replicas of Prometheus have of an account, keep the most complete."""
    by_size = sorted(accounts, key=lambda pair: pair[1].grew(HELD))
    return dict({without_replica(key): (key, account) for key, account in by_size}.values())


async def _lowest(
    prometheus: PrometheusClient, matchers: str, since: int, grid: Grid
) -> list[TimeSeries]:
    """Return each column's lowest HELD, on the nodes where it ever fell. A fall is negative."""
    whole = TimeSpan(since - _LOOK_BACK, grid.span(grid.columns - 1).end)
    falls = f"resets({HELD}{{{matchers}}}{whole.range}) > 0"
    if not (found := await prometheus.at(whole.end, f"group by (instance) ({falls})")):
        return []
    nodes = one_of("instance", (series.labels.get("instance", "") for series in found))
    held = f"{HELD}{{{matchers},{nodes}}}{grid.range}"
    return await prometheus.across(grid, f"-resets({held}) < 0 or min_over_time({held})")


def _remainder(whole: float, part: float) -> float:
    """Each counter is rounded to milliseconds, so a few of them are no remainder."""
    return whole - part if whole - part > 0.005 else 0.0


def _by_account(*replies: list[TimeSeries]) -> dict[AccountKey, _Samples]:
    accounts: dict[AccountKey, _Samples] = {}
    for series in (series for reply in replies for series in reply):
        counter = series.labels.get("of", series.name)
        accounts.setdefault(account_key(series.labels), {})[counter] = series.points
    return accounts


def _falls(lowest: list[Point], latest: list[Point]) -> list[int]:
    """Return the ends of the columns that go below where the one before them ended."""
    before = {time: value for (_, value), (time, _) in pairwise(latest)}
    return [time for time, value in lowest if value < before.get(time, 0.0)]


async def _forerunners(
    prometheus: PrometheusClient, matchers: str, accounts: dict[AccountKey, _Samples], grid: Grid
) -> dict[AccountKey, _Samples]:
    """Find each series that begins where a namesake ended, as when a target is relabelled."""
    namesakes = defaultdict(list)
    for key in (key for key in accounts if HELD in accounts[key]):
        namesakes[without_target(dict(key))].append(key)
    in_doubt = [key for keys in namesakes.values() if keys[1:] for key in keys]
    if not in_doubt:
        return {}
    nodes = one_of("instance", (dict(key).get("instance", "") for key in in_doubt))
    query = f"min_over_time({HELD}{{{matchers},{nodes}}}{grid.range})"
    found = {}
    for _, labels, points in await prometheus.across(grid, query):
        (began, first), key = points[0], account_key(labels)
        others = (accounts[each] for each in namesakes[without_target(labels)] if each != key)
        just_ended = (o for o in others if 0 <= began - o[HELD][-1][0] <= grid.step + _LOOK_BACK)
        if below := [other for other in just_ended if other[HELD][-1][1] <= first]:
            found[key] = max(below, key=lambda other: other[HELD][-1][1])
    return found


def _account(
    key: AccountKey, earlier: _Samples, samples: _Samples, grid: Grid, *, is_older: bool
) -> StoredAccount:
    """All of an account's counters restart together, which only HELD is sure to show."""
    held = [*earlier.get(HELD, ()), *samples[HELD]]
    restarts = [time for (_, was), (time, value) in pairwise(held) if value < was]
    growth = {}
    for counter, points in samples.items():
        growth[counter] = columns = [0.0] * grid.columns
        run, was = 0, earlier[counter][-1][1] if counter in earlier else 0.0
        for time, value in points:
            if restarts and run != (this_run := bisect_right(restarts, time)):
                run, was = this_run, 0.0
            if value != was:
                columns[max(0, grid.column(time))] += value - was if value > was else value
                was = value
    return StoredAccount(dict(key), growth, is_older)
