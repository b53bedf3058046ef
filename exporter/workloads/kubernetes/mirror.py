"""A local copy of the few facts that are needed from one kind of Kubernetes object."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Generic, TypeVar

from exporter.apiserver import Api, ApiError, Json, Outage, Subject, Watcher, lasted

Kept = TypeVar("Kept")
Summary = TypeVar("Summary")


@dataclass
class Listing(Generic[Kept, Summary]):
    """Lists the objects, then applies each change. Whole objects are never kept."""

    title: str
    advice: str
    paths: tuple[str, ...]  # the first that the server has is used
    selector: str
    keep: Callable[[Json], Kept]
    summarise: Callable[[Collection[Kept]], Summary]
    _kept: dict[tuple[str, str], Kept] = field(default_factory=dict)
    _path: str = ""
    _version: str = ""

    def read(self, api: Api) -> Summary:
        listed = self._list(api)
        self._kept = {_key(item): self.keep(item) for item in listed.get("items") or ()}
        self._version = listed["metadata"]["resourceVersion"]
        return self.summarise(self._kept.values())

    def watch(self, api: Api) -> Iterator[Summary]:
        while True:
            began = time.monotonic()
            for kind, item in api.watch(
                self._path,
                fieldSelector=self.selector,
                resourceVersion=self._version,
                allowWatchBookmarks="true",
            ):
                self._version = item["metadata"]["resourceVersion"]
                if kind != "BOOKMARK" and self._changes(kind, item):
                    yield self.summarise(self._kept.values())
            if not lasted(began):
                return

    def _list(self, api: Api) -> Json:
        for path in self.paths:
            self._path = path
            try:
                # Version 0 is answered from the server's cache, where any other would reach etcd.
                return api.get(path, fieldSelector=self.selector, resourceVersion="0")
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        raise ApiError(HTTPStatus.NOT_FOUND, f"the server has none of {', '.join(self.paths)}")

    def _changes(self, kind: str, item: Json) -> bool:
        before = self._kept.pop(key := _key(item), None)
        if kind != "DELETED":
            self._kept[key] = self.keep(item)
        return self._kept.get(key) != before


def _key(item: Json) -> tuple[str, str]:
    return item["metadata"].get("namespace", ""), item["metadata"]["name"]


class Mirror(Generic[Summary]):
    """Keeps the last summary, for a limited time once the server stops answering."""

    def __init__(self, subject: Subject[Summary], hold: float) -> None:
        self._watcher, self._hold = Watcher(subject), hold
        self._summary: Summary | None = None
        self._expires: float | None = None

    @property
    def up(self) -> bool:
        return bool(self._watcher.up)

    def current(self) -> Summary | None:
        """For any thread."""
        expires = self._expires
        return None if expires and time.monotonic() >= expires else self._summary

    async def run(self) -> None:
        async for news in self._watcher.news():
            if isinstance(news, Outage):
                self._expires = self._expires or time.monotonic() + self._hold
            else:
                self._summary, self._expires = news, None
