"""Ask a Prometheus, and write the selectors to ask it with. Times are whole milliseconds."""

import asyncio
import contextlib
import json
import math
import os.path
import re
from collections.abc import AsyncIterator, Iterable
from typing import Any, NamedTuple, TypeAlias

import aiohttp

from exporter.job.access import PrometheusAccess
from exporter.util import http
from exporter.util.errors import ConfigError

LabelSet: TypeAlias = dict[str, str]
Point: TypeAlias = tuple[int, float]

MINUTE = 60_000

_MOST_BYTES = 64 << 20
_AT_ONCE = 12
_LONGEST_PATTERN = 2000  # Proxies commonly refuse a URL of over 8 KiB.
_LESS = "Try a shorter --since"
_HINTS = {
    401: "It wants --token-file, or a user and --password-file, that it knows",
    403: "These credentials may not query it",
    404: "The URL should end where /api/v1/query would begin",
    422: f"The query may be over one of its limits. {_LESS}",
    503: f"It is not ready, or the query took too long. {_LESS}",
}


class TimeSeries(NamedTuple):
    """One series of a reply, with its points in order."""

    name: str
    labels: LabelSet
    points: list[Point]


class TimeSpan(NamedTuple):
    """The time after `start`, up to and including `end`."""

    start: int
    end: int

    @property
    def range(self) -> str:
        return f"[{self.end - self.start}ms]"


class Grid(NamedTuple):
    """A span cut into equal columns, which are numbered from 0."""

    start: int
    step: int
    columns: int

    @classmethod
    def over(cls, span: TimeSpan, most: int) -> "Grid":
        """It ends with the span, and no column is shorter than a second."""
        columns = max(1, min(most, (span.end - span.start) // 1000))
        step = (span.end - span.start) // columns
        return cls(span.end - step * columns, step, columns)

    @property
    def range(self) -> str:
        return f"[{self.step}ms]"

    def column(self, time: int) -> int:
        return min((time - self.start - 1) // self.step, self.columns - 1)

    def since(self, column: int) -> "Grid":
        """Return the part that begins with this column."""
        return Grid(self.span(column).start, self.step, self.columns - column)

    def span(self, column: int) -> TimeSpan:
        return TimeSpan(self.start + column * self.step, self.start + (column + 1) * self.step)


def equals(label: str, value: str) -> str:
    """Match this text, whatever it holds. PromQL reads each of JSON's escapes as JSON does."""
    return f"{label}={json.dumps(value, ensure_ascii=False)}"


def one_of(label: str, values: Iterable[str]) -> str:
    """Match at least these values: too many for a URL are matched by their common start and end."""
    listed = sorted(set(values))
    start = _common_start(listed)
    end = _common_start([value.removeprefix(start)[::-1] for value in listed])[::-1]
    middles = "|".join(re.escape(value.removeprefix(start).removesuffix(end)) for value in listed)
    middle = f"(?:{middles})" if len(middles) <= _LONGEST_PATTERN else "(?s:.*)"
    pattern = f"{re.escape(start)}{middle}{re.escape(end)}"
    return f"{label}=~{json.dumps(pattern, ensure_ascii=False)}"


class PrometheusClient:
    """Owns the warnings that came with the replies. Any failure is a ConfigError."""

    def __init__(self, access: PrometheusAccess, session: aiohttp.ClientSession) -> None:
        self._access, self._session = access, session
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self.warnings: set[str] = set()

    async def at(self, time: int, query: str) -> list[TimeSeries]:
        return await self._ask("query", query=query, time=_seconds(time))

    async def across(self, grid: Grid, query: str) -> list[TimeSeries]:
        """Evaluate it at the end of each column."""
        first, last = grid.span(0).end, grid.span(grid.columns - 1).end
        times = {"start": _seconds(first), "end": _seconds(last), "step": f"{grid.step}ms"}
        return await self._ask("query_range", query=query, **times)

    async def _ask(self, route: str, **parameters: str) -> list[TimeSeries]:
        access = self._access
        try:
            async with self._turns, asyncio.timeout(access.seconds):
                body = await http.get(
                    self._session,
                    f"{access.url}/api/v1/{route}",
                    _MOST_BYTES,
                    params=parameters,
                    ssl=access.tls or True,
                    server_hostname=access.server_name if access.tls else None,
                )
            reply = http.parse_json(body)
            self.warnings.update(map(str, reply.get("warnings", ())))
            return [_series(each) for each in reply["data"]["result"]]
        except TimeoutError:
            why = f"it took over {access.seconds:g} s. Raise --timeout"
        except http.ReplyError as error:
            hint = _LESS if error.status == 200 else _HINTS.get(error.status)
            why = f"{error}. {hint}" if hint else str(error)
        except aiohttp.ClientResponseError:  # Its text quotes the whole query.
            why = "the reply is not HTTP"
        except (aiohttp.ClientError, OSError) as error:
            why = str(error)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            why = "the reply is not that of a Prometheus"
        raise ConfigError(f"no answer from {access.url}: {why}")


@contextlib.asynccontextmanager
async def connect(access: PrometheusAccess) -> AsyncIterator[PrometheusClient]:
    headers = {"Authorization": access.authorization} if access.authorization else {}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
        yield PrometheusClient(access, session)


def _common_start(values: list[str]) -> str:
    return os.path.commonprefix(values)  # noqa: RUF071


def _seconds(time: int) -> str:
    return f"{time / 1000:.3f}"


def _series(found: dict[str, Any]) -> TimeSeries:
    labels = {name: str(value) for name, value in found["metric"].items()}
    pairs = found.get("values") or [found["value"]]
    points = [(round(float(time) * 1000), float(value)) for time, value in pairs]
    if not all(math.isfinite(value) for _, value in points):
        raise ValueError("none of our series has such a value")
    return TimeSeries(labels.pop("__name__", ""), labels, points)
