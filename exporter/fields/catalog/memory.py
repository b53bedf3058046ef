"""How full a GPU's memory is."""

from collections.abc import Iterator

from exporter.fields import bounds, units
from exporter.fields.field import MIB, Field
from exporter.model.sources import BAR1, MEMORY, Answer, Call, Failure

_PART_BOUNDS = {MEMORY: bounds.FB_PART_MIB, BAR1: bounds.BAR1_PART_MIB}
_WINDOW = "the window that maps GPU memory over PCIe"


def _size(in_mib: str, in_bytes: str, source: Call, part: str, text: str) -> Iterator[Field]:
    limits = _PART_BOUNDS[source]
    if part == limits.whole:
        limits = bounds.MEMORY_MIB
    for name, unit, convert, factor in (
        (in_mib, "MiB", units.whole_mib, 1),
        (in_bytes, "bytes", int, MIB),
    ):
        help_text, scaled = f"{text}, in {unit}.", limits.scaled(factor)
        yield Field(name, source, help_text, convert, part, per_instance=True, bounds=scaled)


# fmt: off
FIELDS = (
    *_size("DEV_FB_TOTAL", "DEV_FB_CAPACITY_BYTES", MEMORY, "total", "GPU memory installed"),
    *_size("DEV_FB_FREE dcgm_fb_free", "DEV_FB_FREE_BYTES", MEMORY, "free",
           "GPU memory that can still be allocated"),
    *_size("DEV_FB_USED dcgm_fb_used", "DEV_FB_USED_BYTES", MEMORY, "used", "GPU memory allocated"),
    *_size("DEV_FB_RESERVED", "DEV_FB_RESERVED_BYTES", MEMORY, "reserved",
           "GPU memory that the driver keeps for itself"),
    Field("DEV_FB_USED_PERCENT DEV_FB_USED_RATIO", MEMORY,
          "Share of the usable GPU memory that is allocated, 0 to 1 under either name.",
          units.used_ratio, per_instance=True, bounds=bounds.USED_RATIO),
    *_size("DEV_BAR1_TOTAL", "DEV_BAR1_CAPACITY_BYTES", BAR1, "bar1Total", f"Size of {_WINDOW}"),
    *_size("DEV_BAR1_USED", "DEV_BAR1_USED_BYTES", BAR1, "bar1Used", f"Used part of {_WINDOW}"),
    *_size("DEV_BAR1_FREE", "DEV_BAR1_FREE_BYTES", BAR1, "bar1Free", f"Free part of {_WINDOW}"),
)
# fmt: on
_PARTS = [row for row in FIELDS if row.source is MEMORY and row.convert is int]


def sizes(answer: Answer) -> dict[str, int]:
    """Return the parts of a MEMORY answer that have a believable value, in bytes."""
    return {
        row.pick: answer[row.pick]
        for row in _PARTS
        if isinstance(row.pick, str) and not isinstance(row.value(answer), Failure)
    }
