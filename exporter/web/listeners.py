"""The listening sockets: one that we bind, or those that systemd passes."""

import contextlib
import errno
import os
import re
import socket

from exporter.util.errors import ConfigError

_ADDRESS = re.compile(r"(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):(?P<port>[0-9]{1,5})")
_BACKLOG = 1024
_FIRST_PASSED = 3  # sd_listen_fds(3)


def open_all(address: str, *, systemd: bool) -> list[socket.socket]:
    passed = _claim_passed()
    if not systemd:
        return [_bind(address)]
    if not passed:
        raise ConfigError("--web-systemd-socket is set, but systemd passed this process no socket")
    return [_adopt(descriptor) for descriptor in passed]


def url(listener: socket.socket, scheme: str) -> str:
    name = listener.getsockname()
    if listener.family == socket.AF_UNIX:
        return f"{scheme}+unix:" + os.fsdecode(name).replace("\0", "@")
    host = f"[{name[0]}]" if listener.family == socket.AF_INET6 else name[0]
    return f"{scheme}://{host}:{name[1]}"


def host_and_port(address: str) -> tuple[str, int]:
    """Split `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface."""
    parts = _ADDRESS.fullmatch(address)
    if not parts or (port := int(parts["port"])) > 0xFFFF:
        raise ConfigError(f"cannot listen on {address!r}: write HOST:PORT, [IPV6]:PORT or :PORT")
    return parts["v6"] or parts["host"], port


def _bind(address: str) -> socket.socket:
    host, port = host_and_port(address)
    try:
        if host in ("", "::") and socket.has_dualstack_ipv6():
            return socket.create_server(
                ("::", port), family=socket.AF_INET6, backlog=_BACKLOG, dualstack_ipv6=True
            )
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, where = min(found, key=lambda candidate: candidate[0])  # IPv4 first, as in Go
        return socket.create_server(where, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        why = "the port is already in use; stop the other exporter, or use -a" if taken else error
        raise ConfigError(f"cannot listen on {address!r}: {why}") from error


def _claim_passed() -> range:
    """Used or not, keep them from the workers: a stuck one would hold the port after our exit."""
    pid, count, _ = (os.environ.pop(f"LISTEN_{name}", "") for name in ("PID", "FDS", "FDNAMES"))
    if pid != str(os.getpid()) or not re.fullmatch(r"[0-9]{1,4}", count):
        return range(0)
    descriptors = range(_FIRST_PASSED, _FIRST_PASSED + int(count))
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            os.set_inheritable(descriptor, False)
    return descriptors


def _adopt(descriptor: int) -> socket.socket:
    with contextlib.suppress(OSError):
        listener = socket.socket(fileno=descriptor)
        listening = listener.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        if listening and listener.type == socket.SOCK_STREAM:
            return listener
    raise ConfigError(
        f"descriptor {descriptor} from systemd is not a listening socket; "
        "the unit needs ListenStream= and Accept=no"
    )
