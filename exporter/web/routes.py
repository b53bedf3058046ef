"""The routes. None of them waits, and none changes anything."""

import gzip
import re
import time
from collections.abc import Callable
from functools import cached_property, partial

from aiohttp import hdrs, web

from exporter.fields.plan import Plan
from exporter.metrics import page
from exporter.metrics.exposition import CONTENT_TYPE, encode
from exporter.metrics.labels import SeriesOptions
from exporter.model.snapshot import Snapshot
from exporter.util.latest import Latest
from exporter.web import status
from exporter.web.status import report

METRICS = "/metrics"

_GUARDS = {"Content-Security-Policy": status.POLICY, "X-Frame-Options": "DENY"}
_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:$|,|;(?!\s*q=0(?:\.0*)?\s*(?:$|,)))", re.IGNORECASE)


class _Body:
    """Owns one version of a document, and its compressed form once that is asked for."""

    def __init__(self, plain: bytes) -> None:
        self.plain = plain

    @cached_property
    def gzipped(self) -> bytes:
        return gzip.compress(self.plain, compresslevel=3, mtime=0)


class _Document:
    """Owns the body of one route, which the first request after a change makes anew."""

    def __init__(self, content_type: str, render: Callable[..., bytes]) -> None:
        self._headers = {hdrs.CONTENT_TYPE: content_type, hdrs.VARY: "Accept-Encoding"}
        self._render = render
        self._inputs: tuple[object, ...] = ()
        self._body = _Body(b"")

    def respond(self, request: web.Request, *inputs: object) -> web.Response:
        if inputs != self._inputs:
            self._body, self._inputs = _Body(self._render(*inputs)), inputs
        if _GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
            headers = self._headers | {hdrs.CONTENT_ENCODING: "gzip"}
            return web.Response(body=self._body.gzipped, headers=headers)
        return web.Response(body=self._body.plain, headers=self._headers)


def table(
    snapshots: Latest[Snapshot], plan: Callable[[], Plan], options: SeriesOptions
) -> list[web.RouteDef]:
    """Each route answers whatever the method."""
    metrics_page = _Document(CONTENT_TYPE, lambda *inputs: encode(page.families(*inputs)))
    status_report = _Document("application/json", report.encode)

    async def metrics(request: web.Request) -> web.Response:
        return metrics_page.respond(request, plan(), snapshots.value.at(time.monotonic()), options)

    async def gpus(request: web.Request) -> web.Response:
        return status_report.respond(request, snapshots.value.at(time.monotonic()), options)

    async def ready(_: web.Request) -> web.Response:
        if snapshots.value.ready:
            return web.Response(text="OK")
        return web.Response(status=503, text="not ready: the first reading has not ended")

    handlers = {METRICS: metrics, "/api/v1/gpus": gpus, "/ready": ready, "/health": _health}
    files = {path: partial(_file, *file) for path, file in status.files().items()}
    return [
        web.route(hdrs.METH_ANY, path, handler, expect_handler=_ignore_expect)
        for path, handler in (handlers | files | {"/{other:(?s:.*)}": _not_found}).items()
    ]


async def _ignore_expect(_: web.Request) -> None:
    """aiohttp would answer an `Expect:` header before any password is checked."""


async def _not_found(_: web.Request) -> web.Response:
    raise web.HTTPNotFound


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="OK", headers=_GUARDS | {"X-Registry-Available": "true"})


async def _file(content_type: str, content: bytes, _: web.Request) -> web.Response:
    # A browser must not use its cache, where the file could outlive an upgrade.
    headers = _GUARDS | {"Cache-Control": "no-cache"}
    return web.Response(body=content, content_type=content_type, charset="utf-8", headers=headers)
