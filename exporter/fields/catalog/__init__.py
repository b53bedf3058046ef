"""Every field that a counters file can name. A new field is one row in the module of its topic.

A row's first spelling is the one that most files use; the others follow.
"""

from exporter.fields import bounds
from exporter.fields.catalog import (
    activity,
    clocks,
    derived,
    errors,
    fabric,
    grace,
    identity,
    memory,
    nvlink,
    pcie,
    power,
    switches,
)
from exporter.fields.field import Field
from exporter.model.sources import BUSIEST_SAMPLE, PROCESSES, FieldValue, OfPart, Own, Source

TOPICS = {
    "Identity and modes": identity.FIELDS,
    "Activity": activity.FIELDS,
    "Memory": memory.FIELDS,
    "Clocks and throttling": clocks.FIELDS,
    "Power and heat": power.FIELDS,
    "Errors and repairs": errors.FIELDS,
    "PCIe": pcie.FIELDS,
    "NVLink": nvlink.FIELDS,
    "Fabric, rack and chip-to-chip links": fabric.FIELDS,
    "NVSwitches": switches.FIELDS,
    "Grace CPUs": grace.FIELDS,
    "Worked out by the exporter": derived.FIELDS,
}
FIELDS = tuple(field for fields in TOPICS.values() for field in fields)
BY_NAME = {name: field for field in FIELDS for name in field.names}
OF_GPUS = tuple(field for field in FIELDS if not isinstance(field.source, OfPart))
# What a worker asks of each MIG instance, as well as of its GPU.
PER_INSTANCE = {PROCESSES, *(field.source for field in FIELDS if field.per_instance)} - {*Own}

_UNLISTED_BOUNDS: dict[Source, bounds.Bounds] = {
    BUSIEST_SAMPLE: bounds.PERCENT,
    FieldValue("FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT"): bounds.CELSIUS_MARGIN,
}


def unlisted(source: Source) -> Field:
    """Return a row for a source that the exporter uses, and that no counters file can name."""
    return Field("", source, "", bounds=_UNLISTED_BOUNDS.get(source))
