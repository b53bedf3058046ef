"""Hand the library's pages of zeros back to the kernel.

NVML clears about 12 MiB of static data at init and then uses next to none of it. Such a page
reads as zeros again after MADV_DONTNEED, so the library cannot tell, provided that nothing writes
to the page between our look and the call. Hence one thread, no signals, and exact bounds: the
mapping next door may be Python's heap.
"""

import ctypes
import itertools
import mmap
import os
import signal
import struct
from collections.abc import Iterator

_ELF64 = b"\x7fELF\x02"
_HEADER = struct.Struct("=32xQ14xHH")  # where the segments are listed, the size of each, how many
_SEGMENT = struct.Struct("=II8xQ8xQQ")  # type, flags, address, size in the file, size in memory
_PT_LOAD, _PF_W = 1, 2
_ZEROS = bytes(mmap.PAGESIZE)

_libc = ctypes.CDLL(None)


def trim(library: object) -> str:
    """Never raises. Returns what came of it, in words for the log."""
    if not isinstance(library, ctypes.CDLL):
        return "does nothing: the library is simulated"
    signals = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        if (threads := len(os.listdir("/proc/self/task"))) > 1:
            return f"does nothing: with this driver a worker has {threads} threads, not one"
        size = sum(map(_hand_back, _zero_initialised(library)))
    except (OSError, AttributeError) as error:
        return f"does nothing: {error}"
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, signals)
    return f"handed back {size / 2**20:.1f} MiB in each worker"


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


def _hand_back(pages: range) -> int:
    """Returns how many bytes."""
    _advise(pages, mmap.MADV_NOHUGEPAGE)  # or the kernel would fill the holes in again
    size = 0
    for empty, group in itertools.groupby(pages, _is_empty):
        run = list(group)
        if empty and _advise(range(run[0], run[-1] + mmap.PAGESIZE), mmap.MADV_DONTNEED):
            size += len(run) * mmap.PAGESIZE
    return size


def _is_empty(page: int) -> bool:
    return ctypes.string_at(page, mmap.PAGESIZE) == _ZEROS


def _advise(span: range, advice: int) -> bool:
    """False if the kernel refuses, as it does for locked pages."""
    start, length = ctypes.c_size_t(span.start), ctypes.c_size_t(max(0, span.stop - span.start))
    return not _libc.madvise(start, length, advice)


def _page_of(address: int) -> int:
    return address - address % mmap.PAGESIZE
