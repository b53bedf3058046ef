"""The routes."""

import asyncio
import re
import sys

from aiohttp import hdrs, web

from exporter import __version__
from exporter.metrics.exposition import CONTENT_TYPE
from exporter.metrics.page import Page

_GZIP = re.compile(r"(?:^|,)\s*gzip\s*(?:$|,|;(?!\s*q=0(?:\.0*)?\s*(?:$|,)))", re.IGNORECASE)
_LANDING = f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<title>nvml-exporter</title>
<h1>nvml-exporter {__version__}</h1>
<ul>
<li><a href="metrics">/metrics</a>: for Prometheus
<li><a href="health">/health</a>: 200 while the exporter runs, whatever the GPUs do
<li><a href="ready">/ready</a>: 200 once the first attempt to read the GPUs has ended
</ul>
</html>
"""


async def send(request: web.Request, response: web.StreamResponse) -> None:
    """Returns once the client has taken all but what the buffers hold. Harmless a second time."""
    await response.prepare(request)
    await response.write_eof()


def application(page: Page, max_concurrent_scrapes: int) -> web.Application:
    places = asyncio.Semaphore(max_concurrent_scrapes or sys.maxsize)

    async def metrics(request: web.Request) -> web.Response:
        if places.locked():
            text = f"already serving {max_concurrent_scrapes} scrapes, which is the limit"
            return web.Response(status=503, text=text)
        headers = {hdrs.CONTENT_TYPE: CONTENT_TYPE, hdrs.VARY: "Accept-Encoding"}
        if _GZIP.search(request.headers.get(hdrs.ACCEPT_ENCODING, "")):
            headers[hdrs.CONTENT_ENCODING] = "gzip"
            response = web.Response(body=page.body().gzipped, headers=headers)
        else:
            response = web.Response(body=page.body().plain, headers=headers)
        async with places:
            await send(request, response)
        return response

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="OK", headers={"X-Registry-Available": "true"})

    async def ready(_: web.Request) -> web.Response:
        if page.facts().snapshot.ready:
            return web.Response(text="OK")
        return web.Response(status=503, text="not ready: the first reading has not ended")

    async def landing(_: web.Request) -> web.Response:
        return web.Response(text=_LANDING, content_type="text/html")

    async def no_sniffing(_: web.Request, response: web.StreamResponse) -> None:
        response.headers["X-Content-Type-Options"] = "nosniff"

    app = web.Application()
    routes = {"/metrics": metrics, "/health": health, "/ready": ready, "/": landing}
    app.add_routes(web.route("*", path, handler) for path, handler in routes.items())
    app.on_response_prepare.append(no_sniffing)
    return app
