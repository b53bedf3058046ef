"""Counters from a file, which is followed, or from a list that was read once.

A read that takes 5 s twice has failed. It is tried again in a new thread, ever more rarely, and at
each SIGHUP.
"""

import asyncio
import contextlib
import logging
from pathlib import Path

from exporter.config.live import Content, LivePlan
from exporter.fields.compat import Compat
from exporter.fields.plan import MAX_FILE_SIZE, Plan, parse_plan, shipped
from exporter.util.errors import ConfigError
from exporter.util.threads import FILE_SECONDS, BlockingCall

log = logging.getLogger(__name__)

SYSTEM_DIRECTORY = Path("/etc/dcgm-exporter")
DEFAULT = SYSTEM_DIRECTORY / "default-counters.csv"
DEFAULTS = (DEFAULT.name, "dcp-metrics-included.csv")

_QUIET_SECONDS = 2.0  # a file that changed more recently may still be being written


def locate(path: Path) -> Path:
    """Our own copy in place of a file that dcgm-exporter's image has and this machine lacks."""
    try:
        path.lstat()
    except FileNotFoundError:
        if path.parent == SYSTEM_DIRECTORY and shipped(path.name).is_file():
            return shipped(path.name)
    except OSError:
        pass  # it may well be there, and reading it will say what is wrong
    return path


def stand_ins(compat: Compat) -> dict[bytes, bytes]:
    """Return what to serve in place of each shipped default.

    One is known by its content, since people mount files of their own under its name.
    """
    defaults = (shipped(name).read_bytes() for name in DEFAULTS)
    return {default: compat.counters(default) for default in defaults}


def is_shipped_default(path: Path) -> bool:
    return path.is_file() and path.read_bytes() in stand_ins(Compat.V4_8)


class FixedPlan:
    """Owns counters that were read once, and cannot be reloaded."""

    def __init__(self, plan: Plan, name: str) -> None:
        self.plan: Plan | None = plan
        self.name = name

    def reload(self) -> None:
        log.warning("Nothing to reload: %s is read only at the start", self.name)

    async def follow(self, live: LivePlan) -> None:
        """There is nothing to follow."""


class CountersFile:
    """Owns the last content of a counters file, and follows the file by comparing with that.

    This costs about as little as listening for events, and works alike for a rename, a swapped
    symlink, a bind mount and a network file system.
    """

    def __init__(self, path: Path, period: float, compat: Compat) -> None:
        self.name = f"counters file {str(path)!r}"
        may_be_ours = path.is_relative_to(SYSTEM_DIRECTORY) or path == shipped(path.name)
        self._stand_ins = stand_ins(compat) if may_be_ours else {}
        self._path, self._period = path, period
        self._reload = asyncio.Event()
        self._content = self._read()
        if isinstance(self._content, str):
            raise ConfigError(self._content)
        self.plan: Plan | None = parse_plan(self._content, self.name)

    def reload(self) -> None:
        self._reload.set()

    async def follow(self, live: LivePlan) -> None:
        previous, read = self._content, BlockingCall(self._reread, repeatable=True)
        while True:
            pause = self._period if previous == self._content else _QUIET_SECONDS
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):  # `wait_for` can swallow a cancellation
                    await self._reload.wait()
            asked = self._reload.is_set()
            self._reload.clear()
            try:
                async with asyncio.timeout(FILE_SECONDS):
                    content = await read(again=asked)
            except TimeoutError:
                content = f"{self.name} has not answered for {FILE_SECONDS:g} s"
            if asked or (content == previous and content != self._content):
                self._content = content
                await live.offer(content)
            previous = content

    def _reread(self) -> Content:
        """Refuse a pipe, since opening one would wait for a writer who may never come."""
        with contextlib.suppress(OSError):  # reading it will say what is wrong
            if self._path.is_fifo():
                return f"{self.name} has become a pipe"
        return self._read()

    def _read(self) -> Content:
        try:
            with self._path.open("rb") as file:
                content = file.read(MAX_FILE_SIZE + 1)
        except OSError as error:
            return f"cannot read {self.name}: {error.strerror}"
        return self._stand_ins.get(content, content)


def from_path(path: Path, period: float, compat: Compat) -> CountersFile | FixedPlan:
    file = CountersFile(path, period, compat)
    assert file.plan
    return file if path.is_file() else FixedPlan(file.plan, file.name)  # a pipe reads once
