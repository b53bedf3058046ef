"""Where `-r` says that the host engine listens."""

import contextlib
import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from exporter.util.errors import ConfigError

_PORT = 5555


class Address(NamedTuple):
    """A host and a port, or without a port the path of a Unix socket."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "Address | None":
        if not (text := text.strip()):
            return None
        if (path := text.removeprefix("unix://")).startswith("/"):
            return cls(path)
        with contextlib.suppress(ValueError):  # Google's manifest passes the node's IP as it is.
            return cls(str(ipaddress.ip_address(text)), _PORT)
        with contextlib.suppress(ValueError):
            url = urlsplit(text if "://" in text else f"tcp://{text}")
            host = url.hostname or ""
            host.encode("idna")  # as connecting would
            is_whole = url.scheme == "tcp" and url.port != 0 and not url.path.strip("/")
            if is_whole and host and not host.isdigit():
                return cls(host, url.port or _PORT)
        raise ConfigError(f"-r {text!r}: write HOST, HOST:PORT, [IPV6]:PORT or unix:///PATH")

    def __str__(self) -> str:
        if self.port is None:
            return self.host.replace("\0", "@")
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def connect(self, seconds: float) -> socket.socket:
        """This blocks, and a name's lookup or a dead mount can outlast `seconds`."""
        if self.port is not None:
            return socket.create_connection((self.host, self.port), seconds)
        with socket.socket(socket.AF_UNIX) as local:
            local.settimeout(seconds)
            local.connect(self.host)
            return local.dup()
