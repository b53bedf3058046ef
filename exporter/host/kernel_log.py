"""Follow the kernel's log through its rotations: /dev/kmsg, a FIFO or a plain file.

A file that is renamed or deleted is read to its end, and the new one from its start. A writer may
go on with the renamed file, so that is followed too, until it is deleted or rotated again and has
been quiet. After a truncation, unread lines are taken from a copy beside the file that has the same
owner and a name that begins alike, as logrotate's copytruncate leaves.
"""

import contextlib
import logging
import math
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path

log = logging.getLogger(__name__)

CUT_SHORT = "\N{HORIZONTAL ELLIPSIS}"  # It follows a number that may have had more digits.

_CHUNK = 1 << 16
_CHUNKS_AT_ONCE = 1024  # From /dev/kmsg, a chunk is one line.
_LINES_AT_ONCE = 1000  # The chunk that passes this number is the last of its call.
_PAST_BYTES = 4 << 20  # This much of what a plain file held at the start is read.
_WHOLE_RING = 1 << 26
_LONGEST_LINE = 8192
_TAIL_BYTES = 1024
_QUIET_SECONDS = 3.0  # A rotated file that has not grown for this long has no more of its line.
_MOST_ROTATED = 8
_WARN_EVERY_SECONDS = 60.0
# Each line that we read from or about the driver holds one of these.
_DRIVERS_NAMES = (b"NVRM", b"SXid", b"nvidia-nvlink", b"nvidia: probe", b"driver nvidia")
# The journal's JSON gives a message as a list of bytes if it cannot be printed.
_MARKS = (*_DRIVERS_NAMES, *(",".join(map(str, name)).encode() for name in _DRIVERS_NAMES))


class WarningLimit:
    """Owns the time of a warning's last appearance, so that a storm cannot fill our log."""

    def __init__(self) -> None:
        self._not_before = -math.inf

    def allows(self) -> bool:
        if (now := time.monotonic()) < self._not_before:
            return False
        self._not_before = now + _WARN_EVERY_SECONDS
        return True


class _TruncatedError(Exception):
    """A plain file no longer holds what we last read from it."""


class _OpenFile:
    """Owns one descriptor, our place in it, and the line that is not yet complete."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        self.status = os.fstat(self._descriptor)
        self.is_plain = stat.S_ISREG(self.status.st_mode)
        self.active_at = time.monotonic()
        self._offset = 0
        self._tail = b""  # These bytes come just before the offset, unless it was truncated.
        self._partial: bytes | None = b""  # It is None inside a line that is to be skipped.

    @property
    def is_deleted(self) -> bool:
        return os.fstat(self._descriptor).st_nlink == 0

    def close(self) -> None:
        os.close(self._descriptor)

    def go_to(self, offset: int) -> None:
        """Go on from the first whole line, since any user may have chosen the middle of one."""
        self._offset, self._tail = offset, b""
        at_start = offset == 0 or os.pread(self._descriptor, 1, offset - 1) == b"\n"
        self._partial = b"" if at_start else None

    def take_over(self, original: "_OpenFile") -> bool:
        """Go on from our place in `original`, and return True, if this file is a copy of it."""
        offset, tail = original._offset, original._tail
        if os.pread(self._descriptor, len(tail), offset - len(tail)) != tail:
            return False
        self._offset, self._tail, self._partial = offset, tail, original._partial
        return True

    def read(self, most: int) -> bytes:
        """Return the next bytes, or none at the end. Only a plain file keeps to `most`."""
        if not self.is_plain:
            try:
                return os.read(self._descriptor, _CHUNK)
            except BlockingIOError:
                return b""
        # The tail is read again, because a truncated file may have grown past our place.
        known = len(self._tail)
        data = os.pread(self._descriptor, known + most, self._offset - known)
        if not data.startswith(self._tail):
            raise _TruncatedError
        self._offset, self._tail = self._offset + len(data) - known, data[-_TAIL_BYTES:]
        return data[known:]

    def lines_in(self, data: bytes) -> list[str]:
        """Return the driver's lines that `data` completes."""
        self.active_at = time.monotonic()
        if self._partial is None:
            _, newline, data = data.partition(b"\n")
            if not newline:
                return []
        whole, _, rest = ((self._partial or b"") + data).rpartition(b"\n")
        self._partial = _trimmed(rest)
        return _drivers_lines(whole)

    def unfinished_line(self) -> list[str]:
        """Give up waiting for a newline, and return the last line if it is the driver's."""
        if not (partial := self._partial):
            return []
        self._partial = None
        return _drivers_lines(partial + CUT_SHORT.encode() if partial[-1:].isdigit() else partial)


class KernelLog:
    """Owns the file that the path names, and the rotated ones that may still have lines for us."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.more = False  # The last call stopped before the end.
        self.error: OSError | None = None  # The last call could not read the path.
        self._current: _OpenFile | None = None
        self._rotated: list[_OpenFile] = []  # The oldest comes first.
        self._past_bytes = 0
        self._was_absent = False
        self._overruns = WarningLimit()

    @property
    def is_open(self) -> bool:
        return self._current is not None or bool(self._rotated)

    @property
    def in_past(self) -> bool:
        """Whether the next `read` gives more of the lines that `open` began to give."""
        return self._past_bytes > 0

    def open(self) -> list[str]:
        """Return the first lines from before we could have seen them. Raises OSError."""
        self.more, self.error = False, None
        try:
            self._current = file = _OpenFile(self.path)
        except FileNotFoundError:
            self._was_absent = True
            raise
        if file.is_plain and not self._was_absent:
            self._past_bytes = min(file.status.st_size, _PAST_BYTES)
            file.go_to(file.status.st_size - self._past_bytes)
        elif not file.is_plain and not stat.S_ISFIFO(file.status.st_mode):
            self._past_bytes = _WHOLE_RING
        self._was_absent = False
        lines = self.read() if self.in_past else []
        if self.error:
            raise self.error
        return lines

    def read(self) -> list[str]:
        """Return the driver's next lines. A failure sets `error`, and loses none already read."""
        lines: list[str] = []
        self.more, self.error = False, None
        chunks = self._read_past() if self.in_past else self._read_news()
        try:
            for count, found in enumerate(chunks, start=1):
                lines += found
                if count >= _CHUNKS_AT_ONCE or len(lines) >= _LINES_AT_ONCE:
                    self.more = True
                    break
        except OSError as error:
            self.error = error
            self.close()
        return lines

    def close(self) -> None:
        for file in filter(None, (*self._rotated, self._current)):
            file.close()
        self._current, self._rotated, self._past_bytes = None, [], 0

    def _read_past(self) -> Iterator[list[str]]:
        """Yield the lines of each chunk that was there at the start."""
        assert self._current is not None
        with contextlib.suppress(_TruncatedError):  # `_read_news` meets it again, and handles it.
            while self.in_past and (data := self._chunk(self._current, self._past_bytes)):
                self._past_bytes -= len(data)
                yield self._current.lines_in(data)
        self._past_bytes = 0
        self.more = True  # New lines may follow.

    def _read_news(self) -> Iterator[list[str]]:
        """Yield the lines of each chunk that has arrived, with the oldest file first."""
        self._follow_path()
        while True:
            for file in list(self._rotated):
                yield from self._read_rotated(file)
            if self._current is None:
                return
            try:
                yield from self._read_to_end(self._current)
            except _TruncatedError:
                yield self._start_again(self._current)
            else:
                return

    def _read_to_end(self, file: _OpenFile) -> Iterator[list[str]]:
        while data := self._chunk(file, _CHUNK):
            yield file.lines_in(data)

    def _read_rotated(self, file: _OpenFile) -> Iterator[list[str]]:
        """Read a rotated file. The latest is kept, since its writer may never be told to move."""
        try:
            yield from self._read_to_end(file)
            if time.monotonic() - file.active_at < _QUIET_SECONDS:
                return
            keep = file is self._rotated[-1] and not file.is_deleted
        except (OSError, _TruncatedError):  # Over NFS, a deleted file cannot be read.
            keep = False
        if not keep:
            self._rotated.remove(file)
            file.close()
        yield file.unfinished_line()

    def _chunk(self, file: _OpenFile, most: int) -> bytes:
        while True:
            try:
                return file.read(min(most, _CHUNK))
            except BrokenPipeError:  # The next read goes on from the oldest line in the ring.
                if self._overruns.allows():
                    log.warning(
                        "The kernel overwrote lines of %s before we read them, so Xids may be "
                        "missing. Find what floods the log, or boot with a larger log_buf_len.",
                        self.path,
                    )

    def _follow_path(self) -> None:
        """Set the current file aside if the path no longer names it, and open the one it does."""
        current = self._current
        if current and stat.S_ISCHR(current.status.st_mode):
            return
        if current:
            with contextlib.suppress(OSError):
                if os.path.samestat(current.status, os.stat(self.path)):
                    return
            current.active_at = time.monotonic()
            self._rotated.append(current)
            self._current, self._was_absent = None, True
        if len(self._rotated) >= _MOST_ROTATED:
            return
        try:
            self._current, self._was_absent = _OpenFile(self.path), False
        except OSError as error:
            self.error = error
            return
        for file in self._rotated:
            if os.path.samestat(file.status, self._current.status):  # It was moved back.
                self._current.close()
                self._rotated.remove(file)
                self._current = file
                return

    def _start_again(self, file: _OpenFile) -> list[str]:
        """Go to the start of a truncated file. What we had not read may be in a copy beside it."""
        copy = self._find_copy(file) if len(self._rotated) < _MOST_ROTATED else None
        if copy:
            self._rotated.append(copy)
        lines = [] if copy else file.unfinished_line()
        file.go_to(0)
        return lines

    def _find_copy(self, original: _OpenFile) -> _OpenFile | None:
        """Find the copy that logrotate's `copytruncate` made, by its name, owner and content."""
        candidates: list[tuple[int, str]] = []
        with contextlib.suppress(OSError), os.scandir(self.path.parent) as entries:
            for entry in entries:
                if entry.name.startswith(self.path.name):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISREG(status.st_mode) and status.st_uid == original.status.st_uid:
                        candidates.append((status.st_size, entry.path))
        for _, name in sorted(candidates, reverse=True):
            with contextlib.suppress(OSError), contextlib.ExitStack() as unless_taken:
                copy = _OpenFile(Path(name))
                unless_taken.callback(copy.close)
                if not os.path.samestat(copy.status, original.status) and copy.take_over(original):
                    unless_taken.pop_all()
                    return copy
        return None


def _drivers_lines(data: bytes) -> list[str]:
    lines = map(_trimmed, data.split(b"\n")) if _names_driver(data) else ()
    return [line.decode(errors="replace") for line in lines if _names_driver(line)]


def _names_driver(data: bytes) -> bool:
    return any(mark in data for mark in _MARKS)


def _trimmed(line: bytes) -> bytes:
    """Bound a line, less the zeros left by a writer that kept its place in a truncated file."""
    return line.lstrip(b"\0")[:_LONGEST_LINE]
