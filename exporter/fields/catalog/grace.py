"""Grace CPUs and their cores, which are read from the host's files."""

from exporter.fields import bounds
from exporter.fields.bounds import Bounds
from exporter.fields.field import Field, MetricType
from exporter.model.sources import OfPart, PartKind

_CLOCK = OfPart(PartKind.CORE, 1120)


def _cpu(number: int, names: str, text: str, limits: Bounds) -> Field:
    spellings = " ".join(f"DEV_{name}" for name in names.split())
    return Field(spellings, OfPart(PartKind.CPU, number), text, bounds=limits)


# fmt: off
FIELDS = (
    *(
        Field(f"DEV_CPU_UTIL_{old} DEV_CPU_UTIL_{new}", OfPart(PartKind.CORE, 1100 + n),
              f"Share of time {text}, 0 to 1. A CPU has the mean of its cores.",
              bounds=bounds.RATIO)
        for n, (old, new, text) in enumerate((
            ("TOTAL", "RATIO", "not idle"),
            ("USER", "USER_RATIO", "in programs"),
            ("NICE", "NICE_RATIO", "in programs of low priority"),
            ("SYS", "SYS_RATIO", "in the kernel"),
            ("IRQ", "IRQ_RATIO", "in interrupts"),
        ))
    ),
    Field("DEV_CPU_CLOCK_CURRENT", _CLOCK, "Clock of the core, in kHz.",
          bounds=bounds.MHZ.scaled(1e3)),
    Field("DEV_CPU_CLOCK_HERTZ", _CLOCK, "Clock of the core, in hertz.", lambda khz: khz * 1000,
          bounds=bounds.MHZ.scaled(1e6)),

    _cpu(1110, "CPU_TEMP_CURRENT CPU_TEMP_CELSIUS", "Its temperature, in Celsius.", bounds.CELSIUS),
    _cpu(1111, "CPU_TEMP_WARNING CPU_TEMP_WARNING_CELSIUS",
         "Temperature at which it slows down, in Celsius.", bounds.CELSIUS),
    _cpu(1112, "CPU_TEMP_CRITICAL CPU_TEMP_CRITICAL_CELSIUS",
         "Temperature at which it shuts down, in Celsius.", bounds.CELSIUS),
    _cpu(1130, "CPU_POWER_UTIL_CURRENT CPU_POWER_WATTS", "Power of its cores, in watts.",
         bounds.WATTS),
    _cpu(1131, "CPU_POWER_LIMIT CPU_POWER_LIMIT_WATTS", "Its power limit, in watts.", bounds.WATTS),
    _cpu(1132, "SYSIO_POWER_UTIL_CURRENT SYSIO_POWER_WATTS",
         "Power of its input and output, in watts.", bounds.WATTS),
    _cpu(1133, "MODULE_POWER_UTIL_CURRENT MODULE_POWER_WATTS",
         "Power of the whole superchip, in watts.", bounds.WATTS),
    Field("DEV_CPU_VENDOR", OfPart(PartKind.CPU, 1140), "Its maker.", kind=MetricType.LABEL),
    Field("DEV_CPU_MODEL", OfPart(PartKind.CPU, 1141), "Its model.", kind=MetricType.LABEL),
)
# fmt: on
