"""Every field that a counters file can name. A new field is one row."""

from exporter.fields import sources, units
from exporter.fields.field import Field, Kind
from exporter.fields.sources import ALL_LINKS, FieldValue, Gpm, Own, Rate, call

COUNTER, TEXT = Kind.COUNTER, Kind.LABEL

_NVLINK_TRAFFIC = Rate(
    (
        FieldValue("FI_DEV_NVLINK_THROUGHPUT_DATA_RX", ALL_LINKS),
        FieldValue("FI_DEV_NVLINK_THROUGHPUT_DATA_TX", ALL_LINKS),
    )
)

# fmt: off
FIELDS = (
    Field("DRIVER_VERSION", call("SystemGetDriverVersion"), "Driver version.", kind=TEXT),

    Field("DEV_SM_CLOCK", call("ClockInfo", "CLOCK_SM"), "SM clock, in MHz."),
    Field("DEV_MEM_CLOCK", call("ClockInfo", "CLOCK_MEM"), "Memory clock, in MHz."),
    Field("DEV_PSTATE", sources.PSTATE, "Performance state, 0 (fastest) to 15.", units.pstate),

    Field("DEV_GPU_TEMP", sources.TEMPERATURE, "Die temperature, in Celsius.", units.celsius),
    Field("DEV_MEMORY_TEMP", FieldValue("FI_DEV_MEMORY_TEMP"),
          "Temperature of the memory, in Celsius.", units.memory_celsius),
    Field("DEV_FAN_SPEED", sources.FAN, "Speed asked of the fan, in percent."),

    Field("DEV_POWER_USAGE", sources.POWER, "Board power, in watts.", units.thousandths),
    Field("DEV_TOTAL_ENERGY_CONSUMPTION", FieldValue("FI_DEV_TOTAL_ENERGY_CONSUMPTION"),
          "Energy used since the driver loaded, in millijoules.", kind=COUNTER),
    Field("DEV_POWER_MGMT_LIMIT", call("PowerManagementLimit"),
          "Power limit that was asked for, in watts.", units.whole_thousandths),
    Field("DEV_POWER_MGMT_LIMIT_MIN", call("PowerManagementLimitConstraints"),
          "Lowest power limit that can be set, in watts.", units.whole_thousandths, pick=0),
    Field("DEV_POWER_MGMT_LIMIT_MAX", call("PowerManagementLimitConstraints"),
          "Highest power limit that can be set, in watts.", units.whole_thousandths, pick=1),
    Field("DEV_POWER_MGMT_LIMIT_DEF", call("PowerManagementDefaultLimit"),
          "Power limit at boot, in watts.", units.whole_thousandths),
    Field("DEV_ENFORCED_POWER_LIMIT", call("EnforcedPowerLimit"),
          "Power limit in force, in watts.", units.whole_thousandths),

    Field("DEV_GPU_UTIL", sources.UTILIZATION,
          "Time with a kernel running, in percent.", pick="gpu"),
    Field("DEV_MEM_COPY_UTIL", sources.UTILIZATION,
          "Time with memory being read or written, in percent.", pick="memory"),
    Field("DEV_ENC_UTIL", call("EncoderUtilization"), "Video encoder use, in percent.", pick=0),
    Field("DEV_DEC_UTIL", call("DecoderUtilization"), "Video decoder use, in percent.", pick=0),

    *(
        Field(f"DEV_FB_{part.upper()}", sources.MEMORY, f"{text}, in MiB.", units.whole_mib, part)
        for part, text in {
            "total": "GPU memory installed",
            "free": "GPU memory that can still be allocated",
            "used": "GPU memory allocated",
            "reserved": "GPU memory that the driver keeps for itself",
        }.items()
    ),

    Field("DEV_XID_ERRORS", Own.XID_WATCH, "Code of the latest Xid; 0 before the first."),
    Field("DEV_PCIE_REPLAY_COUNTER", call("PcieReplayCounter"),
          "PCIe packets that had to be sent again.", kind=COUNTER),
    *(
        Field(f"DEV_ECC_{bits}_{span}_TOTAL", FieldValue(f"FI_DEV_ECC_{bits}_{span}_TOTAL"),
              f"{what} ECC errors {when}.", kind=COUNTER)
        for span, when in {"VOL": "since the driver loaded", "AGG": "in the card's life"}.items()
        for bits, what in {"SBE": "Corrected", "DBE": "Uncorrectable"}.items()
    ),
    Field("DEV_UNCORRECTABLE_REMAPPED_ROWS", FieldValue("FI_DEV_REMAPPED_UNC"),
          "Memory rows replaced after uncorrectable errors.", kind=COUNTER),
    Field("DEV_CORRECTABLE_REMAPPED_ROWS", FieldValue("FI_DEV_REMAPPED_COR"),
          "Memory rows replaced after corrected errors.", kind=COUNTER),
    Field("DEV_ROW_REMAP_FAILURE", FieldValue("FI_DEV_REMAPPED_FAILURE"),
          "1 if a memory row could not be replaced."),

    Field("DEV_NVLINK_BANDWIDTH_TOTAL", _NVLINK_TRAFFIC,
          "NVLink payload in both directions: a rate, in 1000 KiB a second.",
          units.whole_thousandths),
    Field("DEV_VGPU_LICENSE_STATUS", call("GridLicensableFeatures"),
          "1 if a vGPU licence is held.", units.vgpu_licensed),

    *(
        Field(f"PROF_{name}", Gpm(f"GPM_METRIC_{metric}"), f"{text}, 0 to 1.",
              units.percent_to_ratio)
        for name, metric, text in (
            ("GR_ENGINE_ACTIVE", "GRAPHICS_UTIL", "Share of time with any work on the GPU"),
            ("PIPE_TENSOR_ACTIVE", "ANY_TENSOR_UTIL", "Use of the tensor cores"),
            ("DRAM_ACTIVE", "DRAM_BW_UTIL", "Use of the memory's bandwidth"),
        )
    ),
    *(
        Field(f"PROF_PCIE_{way}_BYTES", Gpm(f"GPM_METRIC_PCIE_{way}_PER_SEC"),
              f"PCIe traffic {text} the GPU, in bytes a second.", units.mib_to_bytes)
        for way, text in {"TX": "from", "RX": "to"}.items()
    ),
)
# fmt: on

BY_NAME = {name: field for field in FIELDS for name in field.names}
