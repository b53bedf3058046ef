"""Following objects in the Kubernetes API, through expired watches, outages and refusals."""

import asyncio
import contextlib
import json
import logging
import os
import random
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from exporter.collect.timing import Backoff

log = logging.getLogger(__name__)

SOURCE = "kubernetes_api"

Json: TypeAlias = dict[str, Any]
News = TypeVar("News", covariant=True)

_REQUEST_SECONDS = 10
_WATCH_SECONDS = 300
_POLL_SECONDS = 60.0  # a role may allow reading and not watching

_loading = threading.Lock()  # the client's modules import each other, so two threads could deadlock


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status} {message}")
        self.status = status


class Outage(NamedTuple):
    why: str


class Api:
    """The official client's credentials and connections, without its models.

    Those cost memory, differ between its releases, and reject what a newer server adds.
    """

    def __init__(self) -> None:
        with _loading:
            from kubernetes import client, config

            self._settings = settings = client.Configuration()
            if path := os.environ.get("KUBECONFIG"):
                config.load_kube_config(path, client_configuration=settings, persist_config=False)
            else:
                config.load_incluster_config(settings)
            self._pool = client.ApiClient(settings).rest_client.pool_manager

    def close(self) -> None:
        self._pool.clear()

    def get(self, path: str, **query: str) -> Json:
        with self._open(path, query, _REQUEST_SECONDS) as response:
            found: Json = json.loads(response.data)
            return found

    def watch(self, path: str, **query: str) -> Iterator[tuple[str, Json]]:
        """Each event's type and object, until the server ends the watch."""
        from kubernetes.watch.watch import iter_resp_lines

        query |= {"watch": "true", "timeoutSeconds": str(_WATCH_SECONDS)}
        with self._open(path, query, _WATCH_SECONDS + _REQUEST_SECONDS) as response:
            for event in map(json.loads, filter(None, iter_resp_lines(response))):
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"].get("message", ""))
                yield event["type"], event["object"]

    @contextlib.contextmanager
    def _open(self, path: str, query: dict[str, str], patience: float) -> Iterator[Any]:
        from urllib3 import Timeout

        credentials: Json = {**self._settings.auth_settings()}  # which renews a token that is due
        response = self._pool.request(
            "GET",
            self._settings.host.rstrip("/") + path,
            fields=query,
            headers={
                entry["key"]: entry["value"] for entry in credentials.values() if entry["value"]
            },
            timeout=Timeout(connect=_REQUEST_SECONDS, read=patience),
            retries=False,
            preload_content=False,
        )
        try:
            if response.status != HTTPStatus.OK:
                raise ApiError(response.status, _message(response))
            yield response
        finally:
            response.close()


def _message(refusal: Any) -> str:
    try:
        return str(json.loads(refusal.data)["message"])
    except (ValueError, TypeError, KeyError):
        return str(refusal.reason)


class Subject(Protocol[News]):
    """What is followed. Its methods block, and run in the watcher's thread."""

    title: str
    advice: str  # what to do while it cannot be read

    def read(self, api: Api) -> News: ...

    def watch(self, api: Api) -> Iterator[News]:
        """Each change since `read`."""


class Watcher(Generic[News]):
    def __init__(self, subject: Subject[News]) -> None:
        self.up: bool | None = None  # None until the first attempt has ended
        self.hurry = threading.Event()
        self._subject = subject
        self._backoff = Backoff(1.0, 30.0)
        self._polling = False

    async def news(self) -> AsyncIterator[News | Outage]:
        loop, queue = asyncio.get_running_loop(), asyncio.Queue[News | Outage]()

        def tell(news: News | Outage) -> None:
            with contextlib.suppress(RuntimeError):  # the loop has closed: we are exiting
                loop.call_soon_threadsafe(queue.put_nowait, news)

        threading.Thread(target=self._run, args=(tell,), daemon=True).start()
        while True:
            news = await queue.get()
            self._note(news.why if isinstance(news, Outage) else None)
            yield news

    def _note(self, trouble: str | None) -> None:
        was_up, self.up = self.up, trouble is None
        if not self.up and was_up is not False:
            log.warning("The source %s is down: %s. %s", SOURCE, trouble, self._subject.advice)
        elif self.up and was_up is False:
            log.info("The source %s is up again, for %s", SOURCE, self._subject.title)

    def _run(self, tell: Callable[[News | Outage], None]) -> None:
        while True:
            try:
                # Afresh for each round, which picks up credentials that were mounted late.
                with contextlib.closing(Api()) as api:
                    pause = self._round(api, tell)
            except Exception as error:  # whatever the server sends, it must not end the watching
                tell(Outage(str(error).rstrip(".") or repr(error)))
                pause = self._backoff.take()
            # Unevenly, or a whole fleet would return to the API server at the same moment.
            self.hurry.wait(pause * random.uniform(0.5, 1.0))
            self.hurry.clear()

    def _round(self, api: Api, tell: Callable[[News], None]) -> float:
        """Read it, then watch it for as long as that lasts. Returns the pause before the next."""
        title, began = self._subject.title, time.monotonic()
        tell(self._subject.read(api))
        try:
            for news in self._subject.watch(api):
                self._backoff.reset()
                tell(news)
        except Exception as error:  # the next read shows whether it is an outage
            log.debug("The watch on %s ended: %s", title, error)
            if isinstance(error, ApiError) and error.status == HTTPStatus.FORBIDDEN:
                if not self._polling:
                    log.warning("Not allowed to watch %s; reading it every minute", title)
                self._polling = True
                self._backoff.reset()
                return _POLL_SECONDS
        if lasted(began):
            self._backoff.reset()
        return self._backoff.take()


def lasted(began: float) -> bool:
    """Whether a watch ran for long enough that starting another is no burden to the server."""
    return time.monotonic() - began > 2 * _REQUEST_SECONDS
