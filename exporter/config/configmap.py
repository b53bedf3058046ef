"""Counters from a ConfigMap, watched through the Kubernetes API."""

import asyncio
import contextlib
import json
import logging
import os
import random
import threading
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, NamedTuple

from exporter.collect.timing import Backoff
from exporter.config.live import Content, LivePlan, Origin, complain
from exporter.fields.plan import Plan

log = logging.getLogger(__name__)

_SOURCE = "kubernetes_api"
_KEY = "metrics"
_REQUEST_SECONDS = 10
_WATCH_SECONDS = 300
_POLL_SECONDS = 60.0  # a role written for dcgm-exporter may allow `get` and not `watch`


class _Outage(NamedTuple):
    why: str


class ConfigMap:
    def __init__(self, namespace: str, name: str, stand_in: Origin) -> None:
        """The plan of `stand_in` is served if the first attempt fails, until one succeeds."""
        self.name = f"ConfigMap {namespace}:{name}"
        self.plan: Plan | None = None
        self.sources: dict[str, bool] = {}
        self._stand_in: Origin | None = stand_in
        self._news: asyncio.Queue[Content | _Outage] = asyncio.Queue()
        self._watcher = _Watcher(namespace, name, self.name)

    def hurry(self) -> None:
        self._watcher.hurry.set()

    async def follow(self, live: LivePlan) -> None:
        loop = asyncio.get_running_loop()

        def tell(news: Content | _Outage) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed: we are exiting
                loop.call_soon_threadsafe(self._news.put_nowait, news)

        threading.Thread(target=self._watcher.run, args=(tell,), daemon=True).start()
        offered: Content | None = None
        while True:
            news = await self._news.get()
            self._note(news)
            if not isinstance(news, _Outage) and news != offered:
                offered = news
                if await live.offer(news):
                    self._stand_in = None
            self._make_do(live)

    def _note(self, news: Content | _Outage) -> None:
        was_up = self.sources.get(_SOURCE)
        self.sources = {_SOURCE: not isinstance(news, _Outage)}
        if isinstance(news, _Outage) and was_up is not False:
            advice = f"-m needs a service account token that may get and watch {self.name}."
            log.warning("The source %s is down: %s. %s", _SOURCE, news.why, advice)
        elif not isinstance(news, _Outage) and was_up is False:
            log.info("The source %s is up again", _SOURCE)

    def _make_do(self, live: LivePlan) -> None:
        stand_in, self._stand_in = self._stand_in, None
        if stand_in and stand_in.plan:
            log.warning("Serving %s until %s can be used", stand_in.name, self.name)
            complain(stand_in.plan, stand_in.name)
            live.ok = False
            live.adopt(stand_in.plan)


class _Watcher:
    """The client blocks and is slow to import, so all use of it is in this thread."""

    def __init__(self, namespace: str, name: str, title: str) -> None:
        self.hurry = threading.Event()
        self._namespace, self._name, self._title = namespace, name, title
        self._backoff = Backoff(1.0, 30.0)
        self._polling = False

    def run(self, tell: Callable[[Content | _Outage], None]) -> None:
        while True:
            try:
                with _connect() as client:
                    pause = self._round(client, tell)
            except Exception as error:  # whatever the server sends, it must not end the watching
                tell(_Outage(_describe(error)))
                pause = self._backoff.take()
            # Unevenly, or a whole fleet would return to the API server at the same moment.
            self.hurry.wait(pause * random.uniform(0.5, 1.0))
            self.hurry.clear()

    def _round(self, client: Any, tell: Callable[[Content], None]) -> float:
        """Read it, then watch it for as long as that lasts. Returns the pause before the next."""
        from kubernetes.client import CoreV1Api

        api = CoreV1Api(client)
        tell(self._get(api))
        try:
            self._watch(api, tell)
        except Exception as error:  # the next read shows whether it is an outage
            log.debug("The watch on %s ended: %s", self._title, _describe(error))
            if getattr(error, "status", None) == HTTPStatus.FORBIDDEN:
                if not self._polling:
                    log.warning("Not allowed to watch %s; reading it every minute", self._title)
                self._polling = True
                self._backoff.reset()
                return _POLL_SECONDS
        return self._backoff.take()

    def _get(self, api: Any) -> Content:
        from kubernetes.client import ApiException

        try:
            found = api.read_namespaced_config_map(
                self._name, self._namespace, _request_timeout=_REQUEST_SECONDS
            )
        except ApiException as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return self._absent
        return self._content(found.data)

    def _watch(self, api: Any, tell: Callable[[Content], None]) -> None:
        from kubernetes.watch import Watch

        # Without a resource version the watch begins with the present state, so nothing is missed.
        for event in Watch().stream(
            api.list_namespaced_config_map,
            self._namespace,
            field_selector=f"metadata.name={self._name}",
            timeout_seconds=_WATCH_SECONDS,
            _request_timeout=(_REQUEST_SECONDS, _WATCH_SECONDS + _REQUEST_SECONDS),
        ):
            self._backoff.reset()
            if event and event["type"] == "DELETED":
                tell(self._absent)
            elif event and event["type"] in ("ADDED", "MODIFIED"):
                tell(self._content(event["raw_object"].get("data")))

    @property
    def _absent(self) -> str:
        return f"{self._title} does not exist"

    def _content(self, data: dict[str, str] | None) -> Content:
        if not data or _KEY not in data:
            return f"{self._title} has no key {_KEY!r}"
        return data[_KEY].encode(errors="replace")


def _connect() -> Any:
    """Afresh for each round, which picks up credentials that were rotated or mounted late."""
    from kubernetes import client, config

    settings = client.Configuration()
    if path := os.environ.get("KUBECONFIG"):
        config.load_kube_config(path, client_configuration=settings, persist_config=False)
    else:
        config.load_incluster_config(settings)
    settings.retries = False  # urllib3 would log each one
    return client.ApiClient(settings)


def _describe(error: Exception) -> str:
    """The client's own text for a refusal is a page of headers."""
    if (status := getattr(error, "status", None)) is None:
        return str(error).rstrip(".") or repr(error)
    try:
        return f"{status} {json.loads(getattr(error, 'body', ''))['message']}"
    except (ValueError, TypeError, KeyError):
        return f"{status} {getattr(error, 'reason', '')}"
