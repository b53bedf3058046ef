"""Open the port, and serve on it."""

import contextlib
import errno
import logging
import re
import socket
from collections.abc import AsyncIterator
from typing import Self

from aiohttp import web

from exporter.errors import ConfigError
from exporter.metrics.page import Page
from exporter.web import routes
from exporter.web.options import WebOptions

log = logging.getLogger(__name__)

_ADDRESS = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):(?P<port>[0-9]{1,5})")


def listen(address: str) -> socket.socket:
    """Bind `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface."""
    parts = _ADDRESS.fullmatch(address)
    if not parts or (port := int(parts["port"])) > 0xFFFF:
        raise ConfigError(f"cannot listen on {address!r}: write HOST:PORT, [IPV6]:PORT or :PORT")
    host = parts["v6"] or parts["host"]
    try:
        if host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(("::", port), family=socket.AF_INET6, dualstack_ipv6=True)
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, where = min(found, key=lambda candidate: candidate[0])  # IPv4 first, as in Go
        return socket.create_server(where, family=family)
    except (OSError, UnicodeError) as error:
        taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        why = "the port is already in use; stop the other exporter, or use -a" if taken else error
        raise ConfigError(f"cannot listen on {address!r}: {why}") from error


class Server:
    """Holds the port from the moment it is made. Raises ConfigError if it cannot."""

    def __init__(self, options: WebOptions) -> None:
        self._listener = listen(options.address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.close()

    @contextlib.asynccontextmanager
    async def serving(self, page: Page) -> AsyncIterator[None]:
        runner = web.AppRunner(routes.application(page), access_log=None, shutdown_timeout=0.5)
        await runner.setup()
        try:
            site = web.SockSite(runner, self._listener)
            await site.start()
            log.info("Listening on %s", site.name)
            yield
        finally:
            await runner.cleanup()
