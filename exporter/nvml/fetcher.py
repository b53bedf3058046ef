"""Answer a list of sources from one handle, with as few calls as will do."""

from collections.abc import Sequence
from typing import Any

from exporter.fields.sources import Answer, Call, FieldValue, Gpm, Rate, Source
from exporter.nvml.calls import Handle, ask
from exporter.nvml.gpm import GpmSampler
from exporter.nvml.values import Rates, read_values, wall_clock_lead


class Fetcher:
    """Each `fetch` ends the window of every rate, so call it once a reading."""

    def __init__(self, handle: Handle, gpm: GpmSampler) -> None:
        self.handle = handle
        self._gpm, self._rates = gpm, Rates()

    def fetch(self, sources: Sequence[Source]) -> dict[Source, Answer]:
        kinds: dict[type, list[Any]] = {Call: [], FieldValue: [], Rate: [], Gpm: []}
        for source in sources:
            kinds[type(source)].append(source)
        calls, values, rates, metrics = kinds.values()
        answers: dict[Source, Answer] = {source: ask(self.handle, source) for source in calls}
        lead = wall_clock_lead()
        samples = read_values(self.handle, values + [c for rate in rates for c in rate.counters])
        answers.update((source, samples[source].value) for source in values)
        answers.update(self._rates.advance(rates, samples, lead).items())
        answers.update(self._gpm.read(metrics).items())
        return answers

    def close(self) -> None:
        self._gpm.close()
