"""Which release of dcgm-exporter to stand in for, and what follows from that."""

from enum import StrEnum


class Compat(StrEnum):
    """The values of `--compat`."""

    V4_8 = "4.8"
    V4_9 = "4.9"
    BOTH = "both"
