"""The exporter-toolkit's web config file: read it, enforce it, and follow it as it changes."""

import asyncio
import logging
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from aiohttp import hdrs, web

from exporter.model.snapshot import WebStatus
from exporter.util import durations, strict_yaml
from exporter.util.errors import ConfigError
from exporter.util.latest import Latest
from exporter.util.threads import FILE_SECONDS, BlockingCall, in_thread
from exporter.web import tls
from exporter.web.auth import Users
from exporter.web.tls import Tls

log = logging.getLogger(__name__)


_POLL_SECONDS = 1.0
_SETTLE_SECONDS = 0.25
_MAX_FILE_BYTES = 4 << 20


def _matching(pattern: str, wanted: str) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text := text.strip(), re.IGNORECASE | re.ASCII):
            raise ValueError(f"must be {wanted}")
        return text

    return check


_HEADER = _matching(r"[ -~]*", "one line of ASCII")
_SHAPE = {
    "tls_server_config": {
        **dict.fromkeys(("cert", "key", "client_ca"), str),
        **dict.fromkeys(("cert_file", "key_file", "client_ca_file"), str),
        **dict.fromkeys(("client_auth_type", "min_version", "max_version"), str),
        "client_allowed_sans": [str],
        "cipher_suites": [str],
        "curve_preferences": [str],
        "prefer_server_cipher_suites": strict_yaml.boolean,
    },
    # A user with a blank hash is kept, and refused later. Leaving it out could turn passwords off.
    "basic_auth_users": {strict_yaml.ANY_KEY: str},
    "http_server_config": {
        "http2": strict_yaml.boolean,
        "headers": {
            "Content-Security-Policy": _HEADER,
            "Strict-Transport-Security": _HEADER,
            "X-Content-Type-Options": _matching("nosniff", "nosniff"),
            "X-Frame-Options": _matching("deny|sameorigin", "deny or sameorigin"),
            "X-XSS-Protection": _HEADER,
        },
    },
    "rate_limit": {"interval": durations.seconds, "burst": strict_yaml.count},
}


@dataclass
class RateLimit:
    """A token bucket, shared by all clients."""

    interval: float
    burst: int
    _full_at: float = field(default=0.0, compare=False)

    def allow(self, now: float) -> bool:
        refill = max(self._full_at - now, 0.0)
        if refill > (self.burst - 1) * self.interval:
            return False
        self._full_at = now + refill + self.interval
        return True


@dataclass(frozen=True)
class _Rules:
    """One version of the web config, ready to be enforced."""

    tls: Tls | None = None
    users: Users | None = None
    limit: RateLimit | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    is_empty: bool = False  # the file has nothing but blanks and comments


class WebConfig:
    """Owns the rules in force, and the contents of the files that they were made from.

    Making one raises ConfigError if the file cannot be enforced as written.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._files: dict[Path, bytes | str] = {}  # as the last attempt to load found them
        self._piped: dict[Path, bytes] = {}
        self._rules = self._load(_Rules())
        self._stuck = False
        self.status = Latest(_status(self._rules))

    @property
    def tls(self) -> Tls | None:
        return self._rules.tls

    async def admit(self, request: web.BaseRequest, peer: str) -> None:
        """Raises the response to a request that may not pass."""
        limit, users = self._rules.limit, self._rules.users
        if limit and not limit.allow(time.monotonic()):
            raise web.HTTPTooManyRequests
        if users and not await users.admit(request.headers.get(hdrs.AUTHORIZATION, ""), peer):
            raise web.HTTPUnauthorized(headers={hdrs.WWW_AUTHENTICATE: "Basic"})

    @property
    def headers(self) -> Mapping[str, str]:
        """For every response."""
        return self._rules.headers

    def warn_if_empty(self) -> None:
        if self._rules.is_empty:
            text = (
                "The web config %s is empty, so TLS and passwords are off. To mean that, write {}"
            )
            log.warning(text, self._path)

    async def follow(self, changed: Callable[[Tls | None], None]) -> None:
        self.warn_if_empty()
        look = BlockingCall(self._look, repeatable=True)
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                async with asyncio.timeout(FILE_SECONDS):
                    if await self._reload(look):
                        changed(self.tls)
            except TimeoutError:
                if not self._stuck:
                    self._refuse(
                        f"web config {str(self._path)!r}, or a file that it names, does not answer"
                    )
                self._stuck = True

    async def _reload(self, look: BlockingCall[dict[Path, bytes | str]]) -> bool:
        """Return whether new rules are in force."""
        found = await look()
        if found == self._files and not self._stuck:
            return False
        await asyncio.sleep(_SETTLE_SECONDS)  # half a file can be valid, and lack its users
        if found != await look():
            return False
        try:
            rules = await in_thread(self._load, self._rules, found)
        except ConfigError as error:
            self._stuck = False
            self._refuse(str(error))
            return False
        self._rules, self._stuck = rules, False
        self.status.publish(_status(rules))
        users = len(rules.users.hashes) if rules.users else 0
        log.info(
            "Reloaded %s: TLS is %s; users: %d", self._path, "on" if self.tls else "off", users
        )
        return True

    def _refuse(self, why: str) -> None:
        log.error("Keeping the last good settings: %s", why)
        self.status.publish(self.status.value._replace(reload_ok=False))

    def _look(self) -> dict[Path, bytes | str]:
        return {path: self._read(path) for path in list(self._files)}

    def _read(self, path: Path) -> bytes | str:
        """A pipe gives its content once, and would look emptied ever after."""
        if path not in self._piped:
            content = _content(path)
            if isinstance(content, str) or not path.is_fifo():
                return content
            self._piped[path] = content
        return self._piped[path]

    def _load(self, old: _Rules, settled: Mapping[Path, bytes | str] = {}) -> _Rules:
        def read(path: Path) -> bytes:
            content = self._files[path] = settled[path] if path in settled else self._read(path)
            if isinstance(content, str):
                name = "it" if path == self._path else repr(str(path)[:200])
                raise ConfigError(f"cannot read {name}: {content}")
            return content

        def read_named(name: str) -> bytes:
            if "-----BEGIN" in name:  # or the error would put a key in the log
                raise ConfigError("PEM text belongs under cert, key or client_ca, without _file")
            return read(self._path.parent / name)

        self._files = {}
        try:
            return _rules(read(self._path), read_named, old)
        except ConfigError as error:
            raise ConfigError(f"web config {str(self._path)!r}: {error}") from error


def _status(rules: _Rules) -> WebStatus:
    return WebStatus(tls=bool(rules.tls), passwords=bool(rules.users), reload_ok=True)


def _rules(content: bytes, read: Callable[[str], bytes], old: _Rules) -> _Rules:
    """Parts that have not changed are kept, with the passwords and requests they remember."""
    root = strict_yaml.parse(content)
    settings = strict_yaml.read(root, _SHAPE, empty_too=True) if root else {}
    secure = settings.get("tls_server_config")
    if old.tls and not secure:
        raise ConfigError("turning TLS off takes a restart")
    if old.users and root is None:  # as a failed `generate > FILE` leaves it
        raise ConfigError("it is empty; to turn passwords off, write {}")
    users = Users(hashes) if (hashes := settings.get("basic_auth_users")) else None
    limit = _rate_limit(**settings.get("rate_limit", {}))
    return _Rules(
        tls=tls.build(secure, read) if secure else None,
        users=old.users if old.users and old.users.hashes == hashes else users,
        limit=old.limit if old.limit == limit else limit,
        headers=settings.get("http_server_config", {}).get("headers", {}),
        is_empty=root is None,
    )


def _rate_limit(interval: float | None = None, burst: int = 0) -> RateLimit | None:
    if (interval and not burst) or (burst and interval is None):
        raise ConfigError("rate_limit needs both an interval and a burst of at least 1")
    return RateLimit(interval, burst) if interval else None


def _content(path: Path) -> bytes | str:
    """Or why it cannot be had."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        return getattr(error, "strerror", None) or str(error)
    return content if len(content) <= _MAX_FILE_BYTES else "it is larger than 4 MiB"
