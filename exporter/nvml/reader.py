"""Take one reading of one GPU: itself, its links and its MIG instances."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from exporter.model.readings import MigInstance
from exporter.model.sources import (
    MEMORY,
    MIG_MODE,
    REFUSED,
    UNSUPPORTED,
    Answer,
    Answers,
    Failure,
    Own,
    PerLink,
    Source,
)
from exporter.nvml.calls import Handle
from exporter.nvml.details import Details
from exporter.nvml.events import XidWatch
from exporter.nvml.fetcher import Fetcher, SupportCache
from exporter.nvml.gpm import GpmSampler
from exporter.nvml.links import Peers, for_link, link_states
from exporter.nvml.mig import MigReader
from exporter.nvml.timeline import Timeline
from exporter.workers.protocol import Query

_OWN = (Own.XID_WATCH, Own.LINKS, Own.PEERS)


class Reader:
    """Owns one GPU's handle, and all that a worker keeps from one reading to the next."""

    def __init__(self, handle: Handle, timeline: Timeline) -> None:
        self.handle, self._timeline = handle, timeline
        self.xids = XidWatch(handle)
        self._gpm = GpmSampler(handle)
        self._fetcher = Fetcher(handle, self._gpm, timeline.note)
        self._support, self._peers = SupportCache(), Peers(handle)
        self._mig = MigReader(handle, timeline)
        self._details = Details(handle, timeline)
        self._misses_xids = False  # those of its MIG instances

    def read(
        self, query: Query, uuid: str | None, *, reprobe: bool
    ) -> tuple[dict[Source, Answer], tuple[MigInstance, ...]]:
        self._support.begin(reprobe=reprobe)
        answers = self._read_gpu(query)
        for source, text in self._details.read().items():
            answers.setdefault(source, text)
        mode = answers[MIG_MODE]
        instances: tuple[MigInstance, ...] = ()
        if isinstance(mode, Failure) or not mode[0]:
            self._mig.close()
        else:
            answers[Own.MIG_SLOTS], instances = self._mig.read(
                query.per_instance, uuid, reprobe=reprobe
            )
        if _is_unprivileged_mig(answers) not in (None, self._misses_xids):
            self._misses_xids = not self._misses_xids
            answers[Own.XID_WATCH] = self._watch_xids()
        return answers, instances

    def close(self) -> None:
        self.xids.close()
        self._fetcher.close()
        self._mig.close()

    def _watch_xids(self) -> Answer:
        """Without privilege, registering succeeds and only the whole GPU's Xids arrive."""
        watch = self.xids.ensure()
        return REFUSED if self._misses_xids else watch

    def _read_gpu(self, query: Query) -> dict[Source, Answer]:
        own: dict[Source, Callable[[], Answer]] = {
            Own.XID_WATCH: self._watch_xids,
            Own.LINKS: lambda: link_states(self.handle),
            Own.PEERS: lambda: self._peers.statuses(query.peers),
        }
        stand_ins = query.without_gpm if query.without_gpm and self._gpm.is_absent() else ()
        wanted, per_link, plain = _sorted_by_kind(query.sources + stand_ins)
        answers = self._support.answer(wanted, lambda sources: {s: own[s]() for s in sources})
        self._timeline.note(dict(answers))

        states = answers.get(Own.LINKS, UNSUPPORTED)
        up = _links_up(states)
        expanded = {s: {link: for_link(s.each, link) for link in up} for s in per_link}
        of_links = [source for by_link in expanded.values() for source in by_link.values()]
        answers |= self._support.answer(plain + of_links, self._fetcher.fetch)

        without_links = states if isinstance(states, Failure) else UNSUPPORTED
        for source, by_link in expanded.items():
            answers[source] = {link: answers[s] for link, s in by_link.items()} or without_links
            self._timeline.note_combined(source, answers[source], by_link.values())
        return answers


def _is_unprivileged_mig(answers: Answers) -> bool | None:
    """Return whether MIG is on and we may not monitor it, or None if this reading cannot tell.

    NVML has no call for that. It refuses the parent's memory for want of the same privilege.
    """
    mode, memory = answers[MIG_MODE], answers.get(MEMORY)
    if isinstance(mode, Failure):
        return None
    if not mode[0]:
        return False
    if REFUSED in (memory, answers[Own.MIG_SLOTS]):
        return True
    return None if isinstance(memory, Failure) else False


@lru_cache(maxsize=1)
def _sorted_by_kind(sources: tuple[Source, ...]) -> tuple[list[Own], list[PerLink], list[Source]]:
    per_link = [source for source in sources if isinstance(source, PerLink)]
    own = [s for s in _OWN if s in sources or (s is Own.LINKS and per_link)]
    return own, per_link, [s for s in sources if not isinstance(s, Own | PerLink)]


def _links_up(states: Answer) -> Sequence[int]:
    if isinstance(states, Failure):
        return ()
    return [link for link, state in states.items() if state and not isinstance(state, Failure)]
