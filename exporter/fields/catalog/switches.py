"""NVSwitches and their links. Only DCGM's host engine reads them, and its values are kept as is."""

from exporter.fields import bounds
from exporter.fields.field import Field, MetricType
from exporter.model.sources import OfPart, PartKind

GAUGE, COUNTER, TEXT = MetricType.GAUGE, MetricType.COUNTER, MetricType.LABEL

_ADDRESS = {"DOMAIN": "domain", "BUS": "bus", "DEVICE": "device", "FUNCTION": "function"}
_CHANNELS = range(4)
_CURRENTS = {"IDDQ": "main supply", "IDDQ_REV": "main supply, revised", "IDDQ_DVDD": "DVDD supply"}


def _switch(number: int, names: str, text: str, kind: MetricType = GAUGE) -> Field:
    spellings = " ".join(
        f"DEV_{name}" if name.startswith("SXID") else f"DEV_NVSWITCH_{name}"
        for name in names.split()
    )
    limits = bounds.CELSIUS if "CELSIUS" in names else None
    return Field(spellings, OfPart(PartKind.SWITCH, number), text, kind=kind, bounds=limits)


def _link(number: int, names: str, text: str, kind: MetricType = GAUGE) -> Field:
    spellings = " ".join(f"DEV_NVSWITCH_LINK_{name}" for name in names.split())
    return Field(spellings, OfPart(PartKind.SWITCH_LINK, number), text, kind=kind)


# fmt: off
FIELDS = (
    _switch(898, "NAME", "Model of the switch.", TEXT),
    Field("DEV_NVSWITCH_DEVICE_UUID DEV_NVSWITCH_UUID DEV_NVSWITCH_LINK_DEVICE_UUID",
          OfPart(PartKind.SWITCH_LINK, 878), "UUID of the switch.", kind=TEXT),
    _switch(1524, "FIRMWARE_VERSION", "Version of its firmware.", TEXT),
    _switch(863, "PHYS_ID PHYSICAL_ID", "Its number on the board."),
    *(
        _switch(866 + n, f"PCIE_{name}", f"The {word} of its PCI address.")
        for n, (name, word) in enumerate(_ADDRESS.items())
    ),

    _switch(858, "TEMPERATURE_CURRENT TEMP_CELSIUS", "Its temperature, in Celsius."),
    _switch(859, "TEMPERATURE_LIMIT_SLOWDOWN TEMP_SLOWDOWN_CELSIUS",
            "Temperature at which it slows down, in Celsius."),
    _switch(860, "TEMPERATURE_LIMIT_SHUTDOWN TEMP_SHUTDOWN_CELSIUS",
            "Temperature at which it shuts down, in Celsius."),
    _switch(701, "VOLTAGE_MVOLT", "Its voltage, in millivolts."),
    _switch(1651, "VOLTAGE_VOLTS", "Its voltage, in volts."),
    *(
        _switch(first + n, spelling.format(name), f"Quiescent current of its {supply}, in {unit}.")
        for n, (name, supply) in enumerate(_CURRENTS.items())
        for first, spelling, unit in ((702, "CURRENT_{}", "milliamps"), (1652, "{}_AMPS", "amps"))
    ),
    *(
        _switch(705 + n, f"POWER_{rail} POWER_{rail}_WATTS", f"Power on its {rail} rail, in watts.")
        for n, rail in enumerate(("VDD", "DVDD", "HVDD"))
    ),

    *(
        row
        for n, (way, text) in enumerate({"TX": "sent", "RX": "received"}.items())
        for row in (
            _switch(861 + n, f"THROUGHPUT_{way}", f"Data {text}, in DCGM's unit.", COUNTER),
            _switch(1695 + n, f"{way}_BYTES_TOTAL", f"Bytes {text}.", COUNTER),
            _link(780 + n, f"THROUGHPUT_{way}", f"Data {text}, in DCGM's unit.", COUNTER),
            _link(1655 + n, f"{way}_BYTES_TOTAL", f"Bytes {text}.", COUNTER),
        )
    ),

    _switch(856, "FATAL_ERRORS SXID_FATAL_ERROR", "Code of its latest fatal SXid."),
    _switch(857, "NON_FATAL_ERRORS SXID_NON_FATAL_ERROR", "Code of its latest other SXid."),
    _switch(864, "RESET_REQUIRED", "1 if it needs a reset."),
    _link(782, "FATAL_ERRORS", "Fatal errors.", COUNTER),
    _link(783, "NON_FATAL_ERRORS", "Other errors.", COUNTER),
    *(
        _link(784 + n, f"{error}_ERRORS {error}_ERROR_TOTAL", f"{text}.", COUNTER)
        for n, (error, text) in enumerate({
            "REPLAY": "Transmissions repeated",
            "RECOVERY": "Recoveries from errors",
            "FLIT": "Errors in flow control",
            "CRC": "Checksum errors",
            "ECC": "ECC errors",
        }.items())
    ),
    *(
        # Lanes 4 to 7 were added after the first four of both kinds.
        _link(first + lane + 4 * (lane > 3),
              f"{error}_ERRORS_LANE{lane} {error}_ERROR_L{lane}_TOTAL",
              f"{text} errors on lane {lane}.", COUNTER)
        for first, error, text in ((809, "CRC", "Checksum"), (813, "ECC", "ECC"))
        for lane in range(8)
    ),
    *(
        _link(789 + 4 * n + channel, f"LATENCY_{band}_VC{channel}",
              f"Packets on virtual channel {channel} whose latency was in the {band.lower()} band.",
              COUNTER)
        for n, band in enumerate(("LOW", "MEDIUM", "HIGH", "PANIC"))
        for channel in _CHANNELS
    ),
    *(
        _link(805 + channel, f"LATENCY_COUNT_VC{channel} LATENCY_SAMPLE_VC{channel}_TOTAL",
              f"Packets on virtual channel {channel} whose latency was measured.", COUNTER)
        for channel in _CHANNELS
    ),

    _link(865, "ID", "Number of the link."),
    _link(870, "STATUS", "State of the link, as DCGM's code."),
    _link(871, "TYPE", "What it leads to, as DCGM's code."),
    *(
        _link(872 + n, f"REMOTE_PCIE_{name}", f"The {word} of the PCI address at its other end.")
        for n, (name, word) in enumerate(_ADDRESS.items())
    ),
    _link(876, "DEVICE_LINK_ID REMOTE_LINK_ID", "Its number at the other end."),
    _link(877, "DEVICE_LINK_SID REMOTE_LINK_SID", "Its system id at the other end.", TEXT),
)
# fmt: on
