"""Xids and the driver's other reports, in the order in which the kernel's log holds them."""

import itertools
import logging
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from exporter.host.driver_words import GRADED, ReportReader, looks_like_xid
from exporter.host.kernel_log import KernelLog, WarningLimit
from exporter.host.log_prefixes import message_in
from exporter.model.kernel import KernelReport, LogEntry, LogPlace

__all__ = ["GRADED", "LoggedXids", "XidLog", "parse"]

log = logging.getLogger(__name__)

_NOT_UNDERSTOOD = "A line in the kernel's log looks like an Xid and is not understood"
_LONGEST_QUOTE, _LONGEST_KEPT = 200, 300
_MOST_OLD = 20_000


def parse(line: str) -> KernelReport | None:
    """Return the report that this line makes with no others around it, if it makes one."""
    message = message_in(line)
    return next(iter(ReportReader().read(message)), None) if message else None


class LoggedXids(NamedTuple):
    """What one look at the kernel's log has found."""

    up: bool | None = None  # None while the log is not used
    old: tuple[LogEntry, ...] = ()  # all that were there when the log was opened, in one look
    new: tuple[LogEntry, ...] = ()
    more: bool = False  # The look stopped before the end of the log, so look again at once.
    unparsed: int = 0  # This many lines since the start looked like Xids and were not understood.

    @property
    def sources(self) -> dict[str, bool]:
        return {} if self.up is None else {"kernel_log": self.up}


class _Unnumbered(NamedTuple):
    """A report that has no ordinal yet, since only those that are given out are counted."""

    report: KernelReport
    digest: str
    uptime: float | None
    text: str


class XidLog:
    """Owns the open kernel log, whether it is down, and the counts of what it has held."""

    def __init__(self, path: Path | None, *, required: bool) -> None:
        """A log that is not `required` is dropped if it cannot be read at the first attempt."""
        self._log = KernelLog(path) if path else None
        self._required, self._down = required, False
        self._unparsed, self._warnings = 0, WarningLimit()
        self._reader, self._ordinals = ReportReader(), itertools.count()
        self._past: deque[_Unnumbered] = deque(maxlen=_MOST_OLD)

    def read(self) -> LoggedXids:
        """Read on to the end of the log, or else to a few thousand lines and set `more`."""
        if (source := self._log) is None:
            return LoggedXids()
        try:
            old = self._read_past(source)
        except OSError as error:
            source.close()
            self._report(source.path, error)
            return LoggedXids(False if self._required else None, unparsed=self._unparsed)
        lines = source.read() if source.is_open and not source.in_past else []
        if source.error:
            self._report(source.path, source.error)
        elif self._down:
            self._down = False
            log.info("The source kernel_log is up again")
        new = self._numbered(self._reports(lines))
        return LoggedXids(not self._down, old, new, source.more, self._unparsed)

    def _read_past(self, source: KernelLog) -> tuple[LogEntry, ...]:
        """Read more of the past, and return all of it if this reaches its end. Raises OSError."""
        if not source.is_open:
            self._reader = ReportReader()
            self._past.clear()  # A past that an error cut short is read again from its start.
            lines = source.open()
            self._required = True  # once it has worked, its failure is worth a warning
        elif source.in_past:
            lines = source.read()
        else:
            return ()
        self._past.extend(self._reports(lines))
        if source.in_past or source.error:
            return ()
        old = self._numbered(self._past)
        self._past.clear()
        return old

    def _numbered(self, reports: Iterable[_Unnumbered]) -> tuple[LogEntry, ...]:
        return tuple(
            LogEntry(report, LogPlace(next(self._ordinals), digest), uptime, text)
            for report, digest, uptime, text in reports
        )

    def _reports(self, lines: list[str]) -> Iterator[_Unnumbered]:
        for line in lines:
            if (message := message_in(line)) is None:
                continue
            reports = self._reader.read(message)
            for report in reports:
                digest = f"{zlib.crc32(line.encode()):08x}"
                text = message.text[:_LONGEST_KEPT].encode(errors="replace").decode()
                yield _Unnumbered(report, digest, message.uptime, text)
            # Our warning quotes such a line, and may itself be written to the file that we read.
            if not reports and looks_like_xid(message) and _NOT_UNDERSTOOD not in line:
                self._count_unparsed(line)

    def _count_unparsed(self, line: str) -> None:
        self._unparsed += 1
        if self._warnings.allows():
            log.warning(
                "%s (%d so far): %r. See docs/metrics.md#forms for the forms that are.",
                _NOT_UNDERSTOOD,
                self._unparsed,
                line[:_LONGEST_QUOTE],
            )

    def _report(self, path: Path, error: OSError) -> None:
        if not self._required:
            log.info("Xids come from NVML's events alone: %s: %s", path, error.strerror)
            self._log = None
        elif not self._down:
            self._down = True
            advice = "Reading /dev/kmsg needs the device, and usually CAP_SYSLOG."
            log.warning("The source kernel_log is down: %s: %s. %s", path, error.strerror, advice)
