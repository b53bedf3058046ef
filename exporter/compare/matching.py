"""Find each series' counterpart on the other page, even if its labels differ."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from exporter.compare.pages import Page, Series

# Beside the GPU, these say what a series is about. Any other label only describes it.
IDENTIFYING = (
    *("GPU_I_ID", "nvlink", "nvswitch", "cpu", "cpucore", "peer_gpu"),
    *("xid", "clock_event", "health_watch", "field", "check", "source"),
)


class Pair(NamedTuple):
    a: Series
    b: Series


class Matcher:
    def __init__(self, a: Page, b: Page) -> None:
        self._shared = {each.uuid for each in a.series} & {each.uuid for each in b.series} - {None}

    def device(self, series: Series) -> str | None:
        """Its UUID if both pages know it, since two exporters may number the GPUs differently."""
        return series.uuid if series.uuid in self._shared else series.labels.get("gpu")

    def pairs(self, of_a: Iterable[Series], of_b: Iterable[Series]) -> list[Pair]:
        """One to one. Where pods share a GPU and its series repeat, the most alike go together."""
        candidates = defaultdict(list)
        for b in of_b:
            candidates[self._subject(b)].append(b)
        possible = [Pair(a, b) for a in of_a for b in candidates[self._subject(a)]]
        possible.sort(key=lambda pair: len(pair.a.labels.items() ^ pair.b.labels.items()))
        taken: set[Series] = set()
        chosen = []
        for pair in possible:
            if taken.isdisjoint(pair):
                taken.update(pair)
                chosen.append(pair)
        return chosen

    def _subject(self, series: Series) -> Hashable:
        return series.name, self.device(series), *map(series.labels.get, IDENTIFYING)
