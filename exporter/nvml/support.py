"""Remember what a GPU does not support, so that it is asked for again only rarely."""

import time
from collections.abc import Callable, Iterable, Sequence

from exporter.fields.sources import Answer, Failure, Reason, Source

REPROBE_SECONDS = 600.0

Fetch = Callable[[Sequence[Source]], dict[Source, Answer]]


class Support:
    def __init__(self) -> None:
        self._unsupported: dict[Source, Failure] = {}
        self._worked: set[Source] = set()  # if these stop, it may be a fault, so keep asking
        self._reprobe_at = 0.0

    def begin(self, *, reprobe: bool) -> None:
        """With `reprobe` the GPU is in trouble, which is no time to forget what used to work."""
        if reprobe or time.monotonic() >= self._reprobe_at:
            self._unsupported.clear()
            self._reprobe_at = time.monotonic() + REPROBE_SECONDS
            if not reprobe:
                self._worked.clear()

    def answer(self, sources: Iterable[Source], fetch: Fetch) -> dict[Source, Answer]:
        answers: dict[Source, Answer] = {s: self._unsupported.get(s) for s in sources}
        fetched = fetch([source for source, known in answers.items() if known is None])
        for source, answer in fetched.items():
            if not isinstance(answer, Failure):
                self._worked.add(source)
            elif answer.reason is Reason.NOT_SUPPORTED and source not in self._worked:
                self._unsupported[source] = answer
        return answers | fetched
