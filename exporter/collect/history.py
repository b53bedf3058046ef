"""What has happened to a GPU. It is kept here, so it outlives any worker and the GPU itself."""

from exporter.collect.snapshot import Past, Xid
from exporter.collect.timing import Timing
from exporter.collect.window import Window
from exporter.fields.derived import CLOCK_EVENTS
from exporter.fields.sources import CLOCK_REASONS, PENDING, Answers, Failure


class History:
    def __init__(self, timing: Timing) -> None:
        self._xids: dict[Xid, int] = {}
        self._recent_xids = Window[Xid](timing.xid_window)
        self._clock_reasons: int | None = None
        self._clock_onsets: dict[str, int] = {}
        self._recent_clock_events = Window[str](timing.clock_window)

    def note_xid(self, xid: Xid, now: float) -> None:
        earlier = {other: count for other, count in self._xids.items() if other != xid}
        self._xids = earlier | {xid: self._xids.get(xid, 0) + 1}
        self._recent_xids.add(xid, now)

    def note_reading(self, answers: Answers, now: float) -> None:
        reasons = answers.get(CLOCK_REASONS, PENDING)
        if isinstance(reasons, Failure):
            return
        before = reasons if self._clock_reasons is None else self._clock_reasons
        self._clock_reasons = reasons
        for bit, event in CLOCK_EVENTS.items():
            if reasons & bit:
                self._recent_clock_events.add(event, now)
            if reasons & ~before & bit:
                onsets = self._clock_onsets
                self._clock_onsets = onsets | {event: onsets.get(event, 0) + 1}

    def past(self, now: float) -> Past:
        return Past(
            xids=self._xids,
            recent_xids=self._recent_xids.counts(now),
            clock_onsets=self._clock_onsets,
            recent_clock_events=self._recent_clock_events.counts(now),
        )
