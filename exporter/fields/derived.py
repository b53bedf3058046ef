"""The DCGM_EXP_ metrics, which are worked out from what a GPU has said over time."""

from exporter.fields.field import Field

FIELDS: tuple[Field, ...] = ()
