"""A GPU's place on the PCIe bus, its link, and the traffic over it."""

from exporter.fields import bounds, units
from exporter.fields.field import Field, Gpus, MetricType
from exporter.model.sources import FieldValue, Gpm, call

_PCI = call("PciInfo")
_WAYS = {"TX": "from", "RX": "to"}

# fmt: off
FIELDS = (
    Field("DEV_PCI_BUSID DEV_PCI_BUS_ID", _PCI, "PCI address.", pick="busId",
          kind=MetricType.LABEL),
    Field("DEV_PCI_COMBINED_ID", _PCI, "PCI device id * 65536 + vendor id.", pick="pciDeviceId"),
    Field("DEV_PCI_SUBSYS_ID", _PCI, "PCI subsystem id.", pick="pciSubSystemId"),

    Field("DEV_PCIE_LINK_GEN", call("CurrPcieLinkGeneration"),
          "PCIe generation in use. Many cards lower it when idle.", bounds=bounds.PCIE_GENERATION),
    Field("DEV_PCIE_LINK_WIDTH", call("CurrPcieLinkWidth"), "PCIe lanes in use.",
          bounds=bounds.PCIE_LANES),
    Field("DEV_PCIE_MAX_LINK_GEN", call("MaxPcieLinkGeneration"),
          "Highest PCIe generation that both card and slot allow.", bounds=bounds.PCIE_GENERATION),
    Field("DEV_PCIE_MAX_LINK_WIDTH", call("MaxPcieLinkWidth"), "Most PCIe lanes possible.",
          bounds=bounds.PCIE_LANES),

    Field("DEV_PCIE_REPLAY_COUNTER DEV_PCIE_REPLAY_TOTAL dcgm_pcie_replay_counter",
          call("PcieReplayCounter"), "PCIe packets that had to be sent again.",
          kind=MetricType.COUNTER),
    Field("DEV_PCIE_COUNT_CORRECTABLE_ERRORS DEV_PCIE_CORRECTABLE_ERROR_TOTAL",
          FieldValue("FI_DEV_PCIE_COUNT_CORRECTABLE_ERRORS"), "PCIe errors that were corrected.",
          kind=MetricType.COUNTER),

    *(
        Field(f"PROF_PCIE_{way}_BYTES PROF_PCIE_{way}_BYTES_PER_SECOND "
              f"dcgm_fi_prof_pcie_{way.lower()}_bytes",
              Gpm(f"GPM_METRIC_PCIE_{way}_PER_SEC"),
              f"PCIe traffic {text} the GPU, in bytes a second.", units.mib_to_bytes,
              gpus=Gpus.PROFILED, bounds=bounds.PCIE_BYTES_A_SECOND)
        for way, text in _WAYS.items()
    ),
    *(
        Field(f"PROF_PCIE_{way}_BYTES_TOTAL", Gpm(f"GPM_METRIC_PCIE_{way}"),
              f"PCIe traffic {text} the GPU so far, in bytes.", int,
              kind=MetricType.COUNTER, gpus=Gpus.FROM_HOPPER)
        for way, text in _WAYS.items()
    ),
    *(
        Field(f"DEV_PCIE_{way}_THROUGHPUT dcgm_pcie_{way.lower()}_throughput",
              call("PcieThroughput", f"PCIE_UTIL_{way}_BYTES"),
              f"PCIe traffic {text} the GPU during a 20 ms sample, in KB a second.",
              bounds=bounds.PCIE_BYTES_A_SECOND.scaled(1e-3))
        for way, text in _WAYS.items()
    ),
)
# fmt: on
