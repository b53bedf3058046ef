"""The routes."""

import asyncio
import re
import sys

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from exporter.metrics.exposition import CONTENT_TYPE
from exporter.metrics.page import Body, Page
from exporter.web import status
from exporter.web.status.report import Report

_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:$|,|;(?!\s*q=0(?:\.0*)?\s*(?:$|,)))", re.IGNORECASE)


async def send(request: web.Request, response: web.StreamResponse) -> None:
    """Returns once the client has taken all but what the buffers hold. Harmless a second time."""
    await response.prepare(request)
    await response.write_eof()


def _prepared(request: web.Request, body: Body, content_type: str) -> web.Response:
    headers = {hdrs.CONTENT_TYPE: content_type, hdrs.VARY: "Accept-Encoding"}
    if _GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
        return web.Response(body=body.gzipped, headers=headers | {hdrs.CONTENT_ENCODING: "gzip"})
    return web.Response(body=body.plain, headers=headers)


def _file(content_type: str, content: bytes) -> Handler:
    # Never from a browser's cache, where it could outlive an upgrade.
    headers = {"Content-Security-Policy": status.POLICY, "Cache-Control": "no-cache"}

    async def handler(_: web.Request) -> web.Response:
        return web.Response(
            body=content, content_type=content_type, charset="utf-8", headers=headers
        )

    return handler


def application(page: Page, max_concurrent_scrapes: int) -> web.Application:
    places = asyncio.Semaphore(max_concurrent_scrapes or sys.maxsize)
    report = Report(page)

    async def metrics(request: web.Request) -> web.Response:
        if places.locked():
            text = f"already serving {max_concurrent_scrapes} scrapes, which is the limit"
            return web.Response(status=503, text=text)
        response = _prepared(request, page.body(), CONTENT_TYPE)
        async with places:
            await send(request, response)
        return response

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="OK", headers={"X-Registry-Available": "true"})

    async def ready(_: web.Request) -> web.Response:
        if page.facts().snapshot.ready:
            return web.Response(text="OK")
        return web.Response(status=503, text="not ready: the first reading has not ended")

    async def gpus(request: web.Request) -> web.Response:
        return _prepared(request, report.body(), "application/json")

    async def no_sniffing(_: web.Request, response: web.StreamResponse) -> None:
        response.headers["X-Content-Type-Options"] = "nosniff"

    app = web.Application()
    routes = {"/metrics": metrics, "/health": health, "/ready": ready, "/api/v1/gpus": gpus}
    app.add_routes(web.route("*", path, handler) for path, handler in routes.items())
    app.add_routes(web.route("*", path, _file(*file)) for path, file in status.files().items())
    app.on_response_prepare.append(no_sniffing)
    return app
