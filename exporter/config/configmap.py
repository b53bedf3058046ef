"""Counters from a ConfigMap, watched through the Kubernetes API."""

import logging
from collections.abc import Iterator, Mapping
from http import HTTPStatus

from exporter.config.live import Content, LivePlan, PlanOrigin, log_skipped_rows
from exporter.fields.plan import Plan
from exporter.kube.api import SOURCE, Api, ApiError, Json
from exporter.kube.watch import Outage, Watcher

log = logging.getLogger(__name__)

_KEY = "metrics"


class ConfigMap:
    """Owns the watch on one ConfigMap, and the counters to serve until it can be read."""

    def __init__(
        self, namespace: str, name: str, fallback: PlanOrigin, stand_ins: Mapping[bytes, bytes]
    ) -> None:
        """The plan of `fallback` is served if the first attempt fails, until one succeeds."""
        watched = _WatchedConfigMap(namespace, name, stand_ins)
        self.name = watched.title
        self.plan: Plan | None = None
        self._fallback: PlanOrigin | None = fallback
        self._watcher = Watcher(watched)

    def reload(self) -> None:
        self._watcher.retry_now()

    async def follow(self, live: LivePlan) -> None:
        offered: Content | None = None
        async for update in self._watcher.updates():
            live.note_sources({SOURCE: not isinstance(update, Outage)})
            if not isinstance(update, Outage) and update != offered:
                offered = update
                if await live.offer(update):
                    self._fallback = None
            self._fall_back(live)

    def _fall_back(self, live: LivePlan) -> None:
        fallback, self._fallback = self._fallback, None
        if fallback and fallback.plan:
            log.warning("Serving %s until %s can be used", fallback.name, self.name)
            log_skipped_rows(fallback.plan, fallback.name)
            live.fall_back_on(fallback.plan)


class _WatchedConfigMap:
    """Reads one ConfigMap's counters for a `Watcher`."""

    def __init__(self, namespace: str, name: str, stand_ins: Mapping[bytes, bytes]) -> None:
        self._stand_ins = stand_ins
        self.title = f"ConfigMap {namespace}:{name}"
        self.advice = f"-m needs a service account token that may get and watch {self.title}."
        self._path, self._name = f"/api/v1/namespaces/{namespace}/configmaps", name

    def read(self, api: Api) -> Content:
        try:
            return self._content(api.get(f"{self._path}/{self._name}"))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return self._content(None)

    def watch(self, api: Api) -> Iterator[Content]:
        # Without a resource version the watch begins with the present state, so nothing is missed.
        for kind, found in api.watch(self._path, fieldSelector=f"metadata.name={self._name}"):
            yield self._content(None if kind == "DELETED" else found)

    def _content(self, found: Json | None) -> Content:
        if found is None:
            return f"{self.title} does not exist"
        data: dict[str, str] = found.get("data") or {}
        if _KEY not in data:
            return f"{self.title} has no key {_KEY!r}"
        content = data[_KEY].encode(errors="replace")
        return self._stand_ins.get(content, content)
