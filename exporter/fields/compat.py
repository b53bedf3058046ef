"""Which release of dcgm-exporter to stand in for, and what follows from that."""

from enum import StrEnum

from exporter.fields.catalog import BY_NAME
from exporter.fields.plan import load_plan, shipped
from exporter.fields.rows import read_rows

_NEWER_DEFAULT = "4.9-default-counters.csv"
# Both defaults have this, and the new shape would take series away from MIG instances.
_KEEP_THE_OLD_SHAPE = {"DCGM_FI_DEV_VGPU_LICENSE_STATUS"}


class Compat(StrEnum):
    """The values of `--compat`."""

    V4_8 = "4.8"
    V4_9 = "4.9"
    BOTH = "both"

    def counters(self, shipped_default: bytes) -> bytes:
        """Return the file to serve in place of a shipped default, which has 4.8's rows."""
        if self is Compat.V4_8:
            return shipped_default
        newer = shipped(_NEWER_DEFAULT).read_bytes()
        if self is Compat.V4_9:
            return newer
        known = {row.field for row in read_rows(shipped_default)}
        added = (row for row in read_rows(newer) if row.field not in known)
        return shipped_default + "".join(f"{r.field},{r.kind},{r.help}\n" for r in added).encode()

    def served_as_in_4_9(self) -> frozenset[str]:
        """Return the names whose series have the shape that 4.9 gives them."""
        if self is Compat.BOTH:
            newer = load_plan(shipped(_NEWER_DEFAULT))
            return frozenset(row.name for row in newer.counters) - _KEEP_THE_OLD_SHAPE
        return frozenset(BY_NAME if self is Compat.V4_9 else ())
