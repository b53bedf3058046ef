"""Fetch an exporter's /metrics page, and parse it."""

import asyncio
import re
import ssl
from dataclasses import dataclass, field

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from exporter.util import http
from exporter.util.errors import ConfigError

_MAX_BYTES = 64 << 20
_LONGEST_LINE = 100_000  # The parser's time grows with the square of a line's quotes.
_PASSWORD = re.compile(r"(?<=://)([^:/@]*):.*@", re.DOTALL)
_UUID_LABELS = ("UUID", "uuid", "gpu_uuid")


@dataclass(frozen=True, eq=False)
class Series:
    """One line of a scraped page."""

    name: str
    labels: dict[str, str]
    value: float

    @property
    def uuid(self) -> str | None:
        return next(filter(None, map(self.labels.get, _UUID_LABELS)), None)

    @property
    def key(self) -> tuple[str, frozenset[tuple[str, str]]]:
        return self.name, frozenset(self.labels.items())


@dataclass
class ScrapedPage:
    """The series of one scrape, and the type of each metric."""

    series: list[Series] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)


def complete(typed: str) -> str:
    """`HOST:PORT` is short for `http://HOST:PORT/metrics`."""
    url = typed if "://" in typed else f"http://{typed}"
    return f"{url}/metrics" if url.count("/") == 2 else url


def shown(url: str) -> str:
    return _PASSWORD.sub(r"\1:***@", url)


async def scrape(url: str, tls: ssl.SSLContext, seconds: float) -> ScrapedPage:
    try:
        async with asyncio.timeout(seconds or None):
            return parse(await _download(url, tls))
    except TimeoutError:
        why = f"no answer within {seconds:g} s"
    except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):  # these would quote the password
        why = "not an http or https URL"
    except aiohttp.ClientResponseError:
        why = "the answer is not HTTP"
    except http.ReplyError as error:
        why = f"it answered with {error}"
    except (aiohttp.ClientError, OSError, ValueError) as error:
        why = str(error)
    raise ConfigError(f"cannot scrape {shown(url)}: {why}")


async def _download(url: str, tls: ssl.SSLContext) -> str:
    async with aiohttp.ClientSession(headers={"Accept": "text/plain"}) as session:
        body = await http.get(session, url, _MAX_BYTES, ssl=tls)
    return body.decode(errors="replace")


def parse(text: str) -> ScrapedPage:
    """A line at a time: once it has seen `# TYPE`, the parser adds `_total` to a counter's name."""
    page, seen = ScrapedPage(), set()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if declared := re.fullmatch(r"#\s*TYPE\s+(\S+)\s+(\S+)", line):
            page.types[declared[1]] = declared[2]
        elif line and not line.startswith("#"):
            series = _series(line, number)
            if series.key not in seen:  # dcgm-exporter prints a field twice if it is listed twice
                seen.add(series.key)
                page.series.append(series)
    return page


def _series(line: str, number: int) -> Series:
    if len(line) > _LONGEST_LINE:
        raise ValueError(f"line {number} has over {_LONGEST_LINE:,} characters")
    try:
        [family] = text_string_to_metric_families(line)
        [sample] = family.samples
        value = float(sample.value)
    except (ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"line {number} is not Prometheus text: {line[:60]!r}") from error
    # To Prometheus an empty value is no label.
    return Series(sample.name, {name: text for name, text in sample.labels.items() if text}, value)
