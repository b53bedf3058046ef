"""Answer a list of sources from one handle, with as few calls as will do."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from exporter.model.sources import (
    FIXED,
    Answer,
    Answers,
    Call,
    Failure,
    FieldValue,
    Gpm,
    Rate,
    Reason,
    Source,
)
from exporter.nvml.adapters import ask
from exporter.nvml.calls import Handle
from exporter.nvml.gpm import GpmSampler
from exporter.nvml.screen import SCREENED, Screen
from exporter.nvml.values import Rates, read_values, wall_clock_lead

REPROBE_SECONDS = 600.0
_FIXED_SECONDS = 60.0

Fetch = Callable[[Sequence[Source]], dict[Source, Answer]]


class Fetcher:
    """Owns the baselines of one handle's rates.

    Each `fetch` ends the window of every rate, so call it once a reading.
    """

    def __init__(self, handle: Handle, gpm: GpmSampler, note: Callable[[Answers], None]) -> None:
        """`note` is told of the answers as soon as each call has given them."""
        self.handle = handle
        self._gpm, self._rates, self._note = gpm, Rates(), note
        self._screen = Screen(handle)

    def fetch(self, sources: Sequence[Source]) -> dict[Source, Answer]:
        calls, values, rates, metrics, sampled = _sorted_by_kind(tuple(sources))
        answers: dict[Source, Answer] = {}

        def take(found: Mapping[Any, Answer]) -> None:
            if not SCREENED.isdisjoint(found):
                found = self._screen(found)
            answers.update(found)
            self._note(found)

        for source in calls:
            take({source: ask(self.handle, source)})
        lead = wall_clock_lead()
        samples = read_values(self.handle, sampled)
        take({s: samples[s][0] for s in values} | self._rates.advance(rates, samples, lead))
        take(self._gpm.read(metrics))
        return answers

    def close(self) -> None:
        self._gpm.close()


class _ByKind(NamedTuple):
    """The sources of one fetch."""

    calls: tuple[Call, ...]
    values: tuple[FieldValue, ...]
    rates: tuple[Rate, ...]
    metrics: tuple[Gpm, ...]
    sampled: tuple[FieldValue, ...]  # the values, and the rates' counters


@lru_cache(maxsize=16)
def _sorted_by_kind(sources: tuple[Source, ...]) -> _ByKind:
    kinds: dict[type, tuple[Any, ...]] = dict.fromkeys((Call, FieldValue, Rate, Gpm), ())
    for source in sources:
        kinds[type(source)] += (source,)
    calls, values, rates, metrics = kinds.values()
    counters = (counter for rate in rates for counter in rate.counters)
    return _ByKind(calls, values, rates, metrics, (*values, *counters))


class SupportCache:
    """Remembers what a GPU does not support, and what is fixed, to ask for them only rarely."""

    def __init__(self) -> None:
        self._known: dict[Source, Answer] = {}
        self._worked: set[Source] = set()  # if these stop, it may be a fault, so keep asking
        self._reprobe_at = self._reread_at = 0.0

    def begin(self, *, reprobe: bool) -> None:
        """With `reprobe` the GPU is in trouble, which is no time to forget what used to work."""
        now = time.monotonic()
        if reprobe or now >= self._reprobe_at:
            self._known.clear()
            self._reprobe_at = now + REPROBE_SECONDS
            if not reprobe:
                self._worked.clear()
        if now >= self._reread_at:
            self._known = {s: answer for s, answer in self._known.items() if s not in FIXED}
            self._reread_at = now + _FIXED_SECONDS

    def answer(self, sources: Iterable[Source], fetch: Fetch) -> dict[Source, Answer]:
        answers: dict[Source, Answer] = {s: self._known.get(s) for s in sources}
        fetched = fetch([source for source, known in answers.items() if known is None])
        for source in fetched.keys() - self._worked:
            if not isinstance(answer := fetched[source], Failure):
                self._worked.add(source)
            elif answer.reason is Reason.NOT_SUPPORTED:
                self._known[source] = answer
        for source in FIXED.keys() & fetched.keys():
            if fetched[source] in FIXED[source]:
                self._known[source] = fetched[source]
        return answers | fetched
