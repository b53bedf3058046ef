"""Counts of events within a sliding window."""

from collections import Counter, deque
from collections.abc import Hashable, Mapping
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)

_BUCKETS = 300  # so that a storm of events costs no more memory than a trickle


class Window(Generic[Key]):
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._buckets: deque[tuple[float, Counter[Key]]] = deque()
        self._counts: Counter[Key] = Counter()

    def add(self, key: Key, now: float) -> None:
        if not self._buckets or now - self._buckets[-1][0] > self._seconds / _BUCKETS:
            self._buckets.append((now, Counter()))
        self._buckets[-1][1][key] += 1
        self._counts = self._counts + Counter([key])  # a new one: snapshots hold the old

    def counts(self, now: float) -> Mapping[Key, int]:
        while self._buckets and now - self._buckets[0][0] >= self._seconds:
            self._counts = self._counts - self._buckets.popleft()[1]
        return self._counts
