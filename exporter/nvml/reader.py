"""Answer a list of sources from one GPU, with as few calls as will do."""

import time
from collections.abc import Sequence

from exporter.fields.sources import (
    Answer,
    Call,
    Failure,
    FieldValue,
    Gpm,
    Own,
    Rate,
    Reason,
    Source,
)
from exporter.nvml.calls import Handle, ask
from exporter.nvml.events import XidWatch
from exporter.nvml.gpm import GpmSampler
from exporter.nvml.values import Rates, read_values

REPROBE_SECONDS = 600.0


class Reader:
    def __init__(self, handle: Handle) -> None:
        self.handle = handle
        self.xids = XidWatch(handle)
        self._gpm = GpmSampler(handle)
        self._rates = Rates()
        self._unsupported: dict[Source, Failure] = {}
        self._worked: set[Source] = set()
        self._reprobe_at = 0.0

    def read(self, sources: Sequence[Source], *, reprobe: bool) -> dict[Source, Answer]:
        if reprobe or time.monotonic() >= self._reprobe_at:
            self._unsupported.clear()
            self._worked.clear()
            self._reprobe_at = time.monotonic() + REPROBE_SECONDS
        answers = self._fetch([source for source in sources if source not in self._unsupported])
        for source, answer in answers.items():
            if not isinstance(answer, Failure):
                self._worked.add(source)
            elif answer.reason is Reason.NOT_SUPPORTED and source not in self._worked:
                self._unsupported[source] = answer
        return answers | self._unsupported

    def close(self) -> None:
        self.xids.close()
        self._gpm.close()

    def _fetch(self, sources: Sequence[Source]) -> dict[Source, Answer]:
        answers: dict[Source, Answer] = {}
        if Own.XID_WATCH in sources:
            answers[Own.XID_WATCH] = self.xids.ensure()
        answers.update((s, ask(self.handle, s)) for s in sources if isinstance(s, Call))

        values = [source for source in sources if isinstance(source, FieldValue)]
        rates = [source for source in sources if isinstance(source, Rate)]
        samples = read_values(self.handle, values + [c for rate in rates for c in rate.counters])
        answers.update((source, samples[source].value) for source in values)
        answers.update(self._rates.advance(rates, samples).items())

        answers.update(self._gpm.read([s for s in sources if isinstance(s, Gpm)]).items())
        return answers
