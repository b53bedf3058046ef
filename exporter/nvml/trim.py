"""Hand the library's pages of zeros back to the kernel.

NVML clears about 12 MiB of static data at init and then uses next to none of it. Such a page
reads as zeros again after MADV_DONTNEED, so the library cannot tell, provided that nothing writes
to the page between our look and the call. Hence no signals, and exact bounds: the mapping next door
may be Python's heap.

The library's own threads cannot be stopped. But the kernel counts each time that a thread goes to
sleep, so one that is asleep before and after, with the same counts, has not run in between.
"""

import ctypes
import itertools
import mmap
import os
import re
import signal
import struct
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

_ELF64 = b"\x7fELF\x02"
_HEADER = struct.Struct("=32xQ14xHH")  # where the segments are listed, the size of each, how many
_SEGMENT = struct.Struct("=II8xQ8xQQ")  # type, flags, address, size in the file, size in memory
_PT_LOAD, _PF_W = 1, 2
_ZEROS = bytes(mmap.PAGESIZE)

_TRIES, _PAUSE_SECONDS = 20, 0.01
_SETTLING_SECONDS = 0.0005  # A thread says that it is asleep just before it is counted.
# A sleeper has been counted at least once, unless the kernel keeps no counts, as in gVisor.
_ASLEEP = re.compile(
    rb"\nState:\s+S .*\nvoluntary_ctxt_switches:\s+([1-9]\d*)\nnonvoluntary_ctxt_switches:\s+(\d+)",
    re.DOTALL,
)
_Counts: TypeAlias = dict[str, tuple[bytes, ...]]  # by thread

_libc = ctypes.CDLL(None)


class Trimmed(NamedTuple):
    """What came of it."""

    words: str  # for the log
    spoilt: bool = False  # A write may have been lost, so the library must not be called again.


def trim(library: object) -> Trimmed:
    """Never raises."""
    if not isinstance(library, ctypes.CDLL):
        return Trimmed("does nothing: the library is simulated")
    signals = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        spans = list(_zero_initialised(library))
        for span in spans:
            _advise(span, mmap.MADV_NOHUGEPAGE)  # or the kernel would fill the holes in again
        for _ in range(_TRIES):
            if (before := _sleepers()) is not None:
                empty = [run for span in spans for run in _empty_runs(span)]
                if _sleepers() == before:  # Until here, a thread that runs costs only this try.
                    return _hand_back(empty, before)
            time.sleep(_PAUSE_SECONDS)
    except (OSError, AttributeError) as error:
        return Trimmed(f"does nothing: {error}")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, signals)
    return Trimmed("does nothing: a thread of this driver's library does not stay asleep")


def _hand_back(empty: list[range], before: _Counts) -> Trimmed:
    size = sum(len(run) for run in empty if _advise(run, mmap.MADV_DONTNEED))
    if before:
        time.sleep(_SETTLING_SECONDS)
    if _sleepers() != before:
        return Trimmed("is given up: a thread of the library ran meanwhile", spoilt=True)
    return Trimmed(f"handed back {size / 2**20:.1f} MiB in each worker")


def _sleepers() -> _Counts | None:
    """Return each other thread's context switches, or None unless all are known to be asleep."""
    found = {}
    try:
        for thread in set(os.listdir("/proc/self/task")) - {str(threading.get_native_id())}:
            with open(f"/proc/self/task/{thread}/status", "rb", buffering=0) as status:
                if not (asleep := _ASLEEP.search(status.read())):
                    return None
            found[thread] = asleep.groups()
    except OSError:  # A thread has ended.
        return None
    return found


def _zero_initialised(library: ctypes.CDLL) -> Iterator[range]:
    """The addresses of the pages that lie wholly in .bss. The others would revert to the file."""
    found = (ctypes.c_size_t * 4)()  # a Dl_info, whose second member is where the file starts
    _libc.dladdr(library.nvmlShutdown, found)
    if not (base := found[1]) or ctypes.string_at(base, len(_ELF64)) != _ELF64:
        raise OSError("the library is not a 64-bit ELF file")
    table, stride, count = _HEADER.unpack(ctypes.string_at(base, _HEADER.size))
    if table + count * stride > mmap.PAGESIZE:  # beyond that, memory need not match the file
        raise OSError("the library's segments are not listed at its start")
    rows = (ctypes.string_at(base + table + n * stride, _SEGMENT.size) for n in range(count))
    segments = [row[1:] for row in map(_SEGMENT.unpack, rows) if row[0] == _PT_LOAD]
    shift = base - _page_of(min(address for _, address, _, _ in segments))
    for flags, address, in_file, in_memory in segments:
        if flags & _PF_W:
            first = _page_of(shift + address + in_file + mmap.PAGESIZE - 1)
            yield range(first, _page_of(shift + address + in_memory), mmap.PAGESIZE)


def _empty_runs(pages: range) -> Iterator[range]:
    """Yield the addresses of each run of pages that hold only zeros."""
    start = pages.start
    for empty, group in itertools.groupby(pages, _is_empty):
        stop = max(group) + mmap.PAGESIZE
        if empty:
            yield range(start, stop)
        start = stop


def _is_empty(page: int) -> bool:
    return ctypes.string_at(page, mmap.PAGESIZE) == _ZEROS


def _advise(span: range, advice: int) -> bool:
    """False if the kernel refuses, as it does for locked pages."""
    start, length = ctypes.c_size_t(span.start), ctypes.c_size_t(max(0, span.stop - span.start))
    return not _libc.madvise(start, length, advice)


def _page_of(address: int) -> int:
    return address - address % mmap.PAGESIZE
