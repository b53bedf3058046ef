"""A scheduler that is asked over HTTP, for JSON."""

from collections.abc import Callable, Mapping
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import aiohttp

from exporter.model.workloads import Allocation, Job, Workload
from exporter.util import http
from exporter.util.threads import in_thread
from exporter.workloads.poller import PolledSource, Poller, SourceError

T = TypeVar("T")

MAX_REPLY_BYTES = 16 << 20


class NotFoundError(SourceError):
    """The server has answered 404."""


class Assignments(NamedTuple):
    """What a scheduler says of this node."""

    allocations: tuple[Allocation, ...]
    workloads: Mapping[str, Workload]  # by the id in their processes' cgroups, GPUs or not
    jobs: Mapping[Workload, Job] = {}  # by workload, less its task


class PolledScheduler:
    """Owns the poller of a scheduler's assignments."""

    def __init__(self, source: PolledSource[Assignments], period: float, hold: float) -> None:
        self.name = source.name
        self._poller = Poller(source, period, hold)

    async def run(self, changed: Callable[[], None]) -> None:
        await self._poller.run(changed)

    def allocations(self) -> tuple[Allocation, ...]:
        listing = self._poller.current().answer
        return listing.allocations if listing else ()

    def sources(self) -> Mapping[str, bool]:
        return {self.name: self._poller.current().up}

    def named(self, key: str) -> Workload | None:
        listing = self._poller.current().answer
        return listing.workloads.get(key) if listing else None

    def job_of(self, workload: Workload) -> Job | None:
        listing = self._poller.current().answer
        return listing.jobs.get(workload._replace(task="")) if listing else None

    def may_learn_of(self, workload: Workload) -> bool:
        return False  # Its allocations and their jobs come in one answer.


async def get(
    session: aiohttp.ClientSession, path: str, read: Callable[[Any], T], **options: Any
) -> T:
    """What `read` makes of the reply. No error quotes a reply, which may hold secrets."""
    try:
        body = await http.get(session, path, MAX_REPLY_BYTES, **options)
    except http.ReplyError as error:
        kind = NotFoundError if error.status == HTTPStatus.NOT_FOUND else SourceError
        raise kind(f"{error} for {path}") from error
    except aiohttp.ClientConnectorError as error:
        raise SourceError(str(error)) from error
    except aiohttp.ClientError as error:
        raise SourceError(f"its reply to {path} is broken ({type(error).__name__})") from error
    try:
        return await in_thread(lambda: read(http.parse_json(body)))
    except http.ReplyError as error:
        raise SourceError(f"its reply to {path} is not in the expected form: {error}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise SourceError(f"its reply to {path} is not in the expected form") from error


def text(value: object) -> str:
    """A JSON string, fit to be a label: JSON can hold halves of characters, and UTF-8 cannot."""
    if not isinstance(value, str):
        raise TypeError
    return value.encode(errors="replace").decode()
