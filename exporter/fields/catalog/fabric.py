"""A GPU's place in an NVLink fabric and in a rack, and its links to a Grace CPU."""

from exporter.fields import bounds, units
from exporter.fields.field import Field, Gpus, MetricType, on
from exporter.model.sources import FieldValue, Gpm, call

COUNTER, TEXT = MetricType.COUNTER, MetricType.LABEL

_FABRIC = call("GpuFabricInfo")
_PLATFORM = call("PlatformInfo")

# fmt: off
FIELDS = (
    Field("DEV_FABRIC_MANAGER_STATUS", _FABRIC,
          "Joining the fabric: 0 there is none, 1 not started, 2 under way, 3 done, 4 failed.",
          units.fabric_status, if_unsupported=0),
    *on(
        Gpus.NVLINK_FROM_HOPPER,
        Field("DEV_FABRIC_MANAGER_ERROR_CODE DEV_FABRIC_MANAGER_ERROR", _FABRIC,
              "How joining the fabric ended: 0 well, -8 with an error.", units.fabric_error),
        Field("DEV_FABRIC_CLUSTER_UUID", _FABRIC, "UUID of the GPU's NVLink cluster.",
              units.uuid_text, "clusterUuid", TEXT),
        Field("DEV_FABRIC_CLIQUE_ID", _FABRIC,
              "Id of the group of GPUs that reach each other over the fabric.", pick="cliqueId"),
        Field("DEV_FABRIC_HEALTH_MASK", _FABRIC, "Health of the fabric, as NVML's bit mask.",
              pick="healthMask"),
        Field("DEV_FABRIC_HEALTH_SUMMARY", _FABRIC,
              "Health of the fabric: 0 not reported, 1 healthy, 2 unhealthy, 3 limited.",
              pick="healthSummary"),
    ),

    *on(
        Gpus.FROM_BLACKWELL,
        Field("DEV_PLATFORM_INFINIBAND_GUID", _PLATFORM, "InfiniBand GUID of the GPU.",
              units.guid_text, "ibGuid", TEXT),
        Field("DEV_PLATFORM_CHASSIS_SERIAL_NUMBER", _PLATFORM, "Serial number of the chassis.",
              units.serial_text, "chassisSerialNumber", TEXT),
        *(
            Field(f"DEV_PLATFORM_{name}", _PLATFORM, text, units.known_byte, member)
            for name, member, text in (
                ("CHASSIS_SLOT_NUMBER", "slotNumber", "Slot in the chassis, counting switches."),
                ("TRAY_INDEX", "trayIndex", "Tray in the chassis, not counting switches."),
                ("HOST_ID", "hostId", "Number of the node within its slot."),
                ("PEER_TYPE", "peerType", "What the NVLinks lead to, as the platform's code."),
                ("MODULE_ID", "moduleId", "Number of the GPU within its node."),
            )
        ),
    ),

    *on(
        Gpus.GRACE,
        Field("DEV_C2C_LINK_COUNT DEV_C2C_LINK_QUANTITY", FieldValue("FI_DEV_C2C_LINK_COUNT"),
              "Chip-to-chip links."),
        Field("DEV_C2C_LINK_STATUS", FieldValue("FI_DEV_C2C_LINK_GET_STATUS"),
              "1 if chip-to-chip link 0 is active."),
        Field("DEV_C2C_MAX_BANDWIDTH", FieldValue("FI_DEV_C2C_LINK_GET_MAX_BW"),
              "Speed of chip-to-chip link 0, in MB a second."),
        Field("DEV_C2C_MAX_BANDWIDTH_BYTES_PER_SECOND", FieldValue("FI_DEV_C2C_LINK_GET_MAX_BW"),
              "Speed of chip-to-chip link 0, in bytes a second.", units.millions),
        Field("DEV_C2C_LINK_POWER_STATE DEV_C2C_LINK_POWER_STATUS",
              FieldValue("FI_DEV_C2C_LINK_POWER_STATE"),
              "Power state of chip-to-chip link 0: 0 full, 1 low."),
        *(
            Field(f"DEV_C2C_LINK_ERROR_{old} DEV_C2C_LINK_{new}_TOTAL",
                  FieldValue(f"FI_DEV_C2C_LINK_ERROR_{old}"),
                  f"{text} on chip-to-chip link 0.", kind=COUNTER)
            for old, new, text in (
                ("INTR", "ERROR", "Checksum errors"),
                ("REPLAY", "REPLAY_ERROR", "Transmissions repeated"),
                ("REPLAY_B2B", "REPLAY_ERROR_B2B", "Transmissions repeated back to back"),
            )
        ),
        *(
            Field(f"PROF_C2C_{way}_{part}_BYTES PROF_C2C_{way}{new}_BYTES_PER_SECOND",
                  Gpm(f"GPM_METRIC_C2C_{metric}_{way}_PER_SEC"),
                  f"{what} {text} on the chip-to-chip links, in bytes a second.",
                  units.mib_to_bytes, bounds=bounds.LINK_BYTES_A_SECOND)
            for way, text in {"TX": "sent", "RX": "received"}.items()
            for part, new, metric, what in
            (("ALL", "", "TOTAL", "Traffic"), ("DATA", "_DATA", "DATA", "Payload"))
        ),
    ),
)
# fmt: on
