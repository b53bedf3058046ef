"""Every row of the catalog, through the bindings and the simulator."""

import tomllib

import pytest

from exporter.fields import names
from exporter.fields.catalog import BY_NAME, FIELDS, OF_GPUS, derived
from exporter.fields.field import MetricType
from exporter.model.sources import (
    ERROR,
    PENDING,
    UNSUPPORTED,
    FieldValue,
    Gpm,
    PerLink,
)
from tests.harness import ROOT, Node, run

H100 = tomllib.loads((ROOT / "exporter/simulator/cards/h100.toml").read_text())
THERMAL = "DCGM_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS"
SMOOTHING = "DCGM_FI_DEV_PWR_SMOOTHING_ENABLED"

OF_THE_NODE = {
    "SystemGetNVMLVersion": "13.590.48.01",
    "SystemGetCudaDriverVersion": 13010,
    "SystemGetProcessName": "python3",
    "SystemGetConfComputeState": {"ccFeature": 1},
}
BEYOND_AN_H100 = {
    "MinorNumber": 3,
    "FanSpeed": 38,
    "ApplicationsClock": 1095,
    "AutoBoostedClocksEnabled": [1, 0],
    "InforomVersion(INFOROM_POWER)": "1.0",
    "MemoryErrorCounter": 2,
    "ComputeMode": 3,
    "CpuAffinity": [2**64 - 1, 2**32 - 1, 0, 2**63],
    "FI_DEV_NVLINK_COUNT_SYMBOL_BER": 0x0F0C,
    "NvLinkErrorCounter(7, NVLINK_ERROR_DL_REPLAY)": 41,
    "DeviceReadPRMCounters_v1": {"outputType": 1, "outputValue": {"uiVal": 0}},
    "DeviceReadPRMCounters_v1(1, PRM_COUNTER_ID_PPCNT_PLR_SYNC_EVENTS)": {
        "outputType": 3,
        "outputValue": {"ullVal": 2**40},
    },
    "GpuFabricInfoV": {"state": 3, "status": 10, "clusterUuid": list(range(16))},
    "PlatformInfo": {
        "ibGuid": [1, 0, 2, 0, 0, 0, 0, 0xAB],
        "chassisSerialNumber": list(b"1821"),
        "trayIndex": 0,
        "slotNumber": 200,
    },
}
EXPECTED = {
    "DCGM_FI_DEV_COUNT": 1,
    "DCGM_FI_DEV_CUDA_COMPUTE_CAPABILITY": 589824,
    "DCGM_FI_DEV_COMPUTE_MODE": 2,
    "DCGM_FI_DEV_CPU_AFFINITY_0": -1,
    "DCGM_FI_DEV_CPU_AFFINITY_1": 2**32 - 1,
    "DCGM_FI_DEV_CPU_AFFINITY_3": -(2**63),
    "DCGM_FI_DEV_INFOROM_CONFIG_VALID": 1,
    "DCGM_FI_DEV_MIG_MAX_SLICES": 0,
    "DCGM_FI_DEV_GPU_UTIL": 100,
    "dcgm_gpu_utilization": 100,
    "DCGM_FI_DEV_GPU_UTIL_RATIO": 1,
    "DCGM_FI_DEV_SM_CLOCK": 1980,
    "DCGM_FI_DEV_SM_CLOCK_HERTZ": 1_980_000_000,
    "DCGM_FI_DEV_FAN_SPEED_RATIO": 0.38,
    "DCGM_FI_DEV_FB_USED_PERCENT": 0.244425,
    "DCGM_FI_DEV_BAR1_TOTAL": 131072,
    "DCGM_FI_DEV_BAR1_CAPACITY_BYTES": 2**37,
    "DCGM_FI_DEV_POWER_USAGE_INSTANT": 631.95,
    "DCGM_FI_DEV_GPU_TEMP_LIMIT": 26,
    "DCGM_FI_DEV_BANKS_REMAP_ROWS_AVAIL_MAX": 2560,
    "DCGM_FI_DEV_FABRIC_MANAGER_STATUS": 4,
    "DCGM_FI_DEV_FABRIC_MANAGER_ERROR_CODE": -8,
    "DCGM_FI_DEV_PLATFORM_TRAY_INDEX": 0,
    "DCGM_FI_DEV_PLATFORM_CHASSIS_SLOT_NUMBER": 200,
    "DCGM_FI_DEV_NVLINK_BANDWIDTH_L17": 138,
    "DCGM_FI_DEV_NVLINK_TX_THROUGHPUT_TOTAL": 1250,
    "DCGM_FI_PROF_NVLINK_L3_RX_BYTES": 68 * 2**20,
    "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_L7": 41,
    "DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_L7": 0,
    "DCGM_FI_DEV_NVLINK_COUNT_SYMBOL_BER": 0x0F0C,
    "DCGM_FI_DEV_NVLINK_COUNT_SYMBOL_BER_FLOAT": 15e-12,
}
EXPECTED_LABELS = {
    "DCGM_FI_DEV_BRAND": "NVIDIA",
    "DCGM_FI_DEV_PCI_BUSID": "00000000:1A:00.0",
    "DCGM_FI_DEV_FABRIC_CLUSTER_UUID": "00010203-0405-0607-0809-0a0b0c0d0e0f",
    "DCGM_FI_DEV_PLATFORM_INFINIBAND_GUID": "0xab00000000020001",
    "DCGM_FI_DEV_PLATFORM_CHASSIS_SERIAL_NUMBER": "1821",
}


def batched_answers():
    """For each field value and GPM metric that the H100 lacks. The bindings must know the name."""
    for source in (field.source for field in FIELDS):
        if isinstance(source, FieldValue | Gpm) and source.name not in H100:
            yield source.name, 1.0 if isinstance(source, Gpm) else 1


@pytest.fixture
def answering_everything(tmp_path):
    node = Node(tmp_path / "node.toml", gpus=1, answers=OF_THE_NODE)
    node.change_gpu(0, answers=dict(batched_answers()) | BEYOND_AN_H100)
    return node


def test_no_name_has_two_meanings():
    assert len(BY_NAME) == sum(len(field.names) for field in FIELDS)
    assert [name for name in BY_NAME if names.why_unserved(name)] == []


def test_every_name_is_served_with_a_value(start, answering_everything, counters):
    # The DCGM_EXP_ metrics wait for events and peers, and have tests of their own.
    plain = {*OF_GPUS} - {*derived.FIELDS}
    fields = {name: field for name, field in BY_NAME.items() if field in plain}
    path = counters(*(f"{name}, {field.kind}" for name, field in fields.items()))
    page = start("--simulate", answering_everything, "-f", path, "-c", 3_600_000).settled()

    assert page.unavailable(0) == {}
    labels = page.labels("DCGM_FI_DEV_GPU_TEMP")
    for name, field in fields.items():
        if field.kind is MetricType.LABEL:
            assert labels[name]
        else:
            assert len(page.select(name)) == (18 if isinstance(field.source, PerLink) else 1), name
    assert {name: page.value(name) for name in EXPECTED} == EXPECTED
    assert {name: labels[name] for name in EXPECTED_LABELS} == EXPECTED_LABELS
    assert labels["DCGM_FI_CUDA_GPU_VISIBLE_DEVICES"] == labels["UUID"]
    # The label counts links from 1, and NVML from 0.
    assert page.value("DCGM_FI_DEV_NVLINK_REPLAY_ERROR_PER_LINK_TOTAL", nvlink=8) == 41
    assert page.value("DCGM_FI_DEV_NVLINK_PPCNT_PLR_SYNC_EVENTS", nvlink=1) == 2**40


def test_a_recording_keeps_what_the_adapters_read(start, answering_everything, tmp_path, counters):
    recording = tmp_path / "recording.toml"
    assert run("record", "--simulate", answering_everything, recording).returncode == 0
    sync = "DCGM_FI_DEV_NVLINK_PPCNT_PLR_SYNC_EVENTS"
    path = counters(*EXPECTED, sync)
    page = start("--simulate", recording, "-f", path, "-c", 3_600_000).settled()
    assert {name: page.value(name) for name in EXPECTED} == EXPECTED
    assert page.value(sync, nvlink=1) == 2**40


def test_what_a_gpu_lacks_is_absent_unless_lacking_it_is_the_answer(start, tmp_path, counters):
    absent = (
        "DCGM_FI_DEV_NVLINK_BANDWIDTH_L12",  # an A100 has twelve links
        "DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_L12",
        "DCGM_FI_DEV_FABRIC_CLIQUE_ID",
        "DCGM_FI_DEV_CC_MODE",
        THERMAL,  # this driver would take their ids for each other's
        SMOOTHING,
    )
    zero = (
        "DCGM_FI_DEV_MIG_MODE",
        "DCGM_FI_DEV_MIG_MAX_SLICES",
        "DCGM_FI_DEV_FABRIC_MANAGER_STATUS",
        "DCGM_FI_DEV_INFOROM_CONFIG_VALID",
    )
    node = Node(tmp_path / "node.toml", card="a100-40gb", driver="580.65.06")
    lacking = {
        "MigMode": {"error": "NOT_SUPPORTED"},
        "DeviceValidateInforom": {"error": "CORRUPTED_INFOROM"},
        "FI_PWR_SMOOTHING_ENABLED": 5_000_000,
    }
    node.change_gpu(0, answers=lacking)
    node.change_gpu(1, answers={"GpuFabricInfoV": {"state": 0}})
    peers = "DCGM_FI_DEV_P2P_NVLINK_STATUS"
    exporter = start("--simulate", node, "-f", counters(*absent, *zero, peers))
    page = exporter.until(lambda page: page.settled and page.by_gpu(peers) == {0: 0b10, 1: 0b01})
    assert page.unavailable(0) == page.unavailable(1) == dict.fromkeys(absent, "not_supported")
    assert {name: page.value(name, gpu=0) for name in zero} == dict.fromkeys(zero, 0)

    node.change_gpu(0, answers={})  # its flash is well now, but is not read again so soon
    assert exporter.readings(3).by_gpu("DCGM_FI_DEV_INFOROM_CONFIG_VALID") == {0: 0, 1: 1}


def test_an_older_library_is_asked_in_its_own_words(start, tmp_path, counters):
    older = {
        "GpuFabricInfoV": {"error": "ARGUMENT_VERSION_MISMATCH"},
        "GpuFabricInfo": {"state": 2},
        "CurrentClocksEventReasons": {"error": "FUNCTION_NOT_FOUND"},
        "CurrentClocksThrottleReasons": 0x48,
    }
    expected = {"DCGM_FI_DEV_FABRIC_MANAGER_STATUS": 2, "DCGM_FI_DEV_CLOCKS_EVENT_REASONS": 0x48}
    newer = "DCGM_FI_DEV_FABRIC_HEALTH_MASK"
    node = Node(tmp_path / "node.toml", gpus=1)
    node.change_gpu(0, answers=older)
    page = start("--simulate", node, "-f", counters(*expected, newer)).settled()
    assert {name: page.value(name) for name in expected} == expected
    assert page.unavailable(0) == {newer: "not_supported"}


@pytest.mark.parametrize(
    ("name", "answer", "value"),
    [
        ("BRAND", 5, "GeForce"),
        ("BRAND", 99, "Unknown"),
        ("COMPUTE_MODE", 1, UNSUPPORTED),
        ("GPU_ENERGY_JOULES_TOTAL", 1500, 1.5),
        ("GPU_TEMP_LIMIT", -1, -1),
        ("FB_USED_RATIO", {"total": 8, "used": 4}, UNSUPPORTED),
        ("FB_USED_RATIO", {"total": 0, "used": 0, "reserved": 0}, ERROR),
        ("FABRIC_MANAGER_STATUS", {"state": 2, "status": 10}, 2),
        ("FABRIC_MANAGER_STATUS", {"state": 3, "status": 0}, 3),
        ("FABRIC_MANAGER_STATUS", ERROR, ERROR),
        ("FABRIC_MANAGER_ERROR", {"state": 2, "status": 0}, PENDING),
        ("FABRIC_MANAGER_ERROR", {"state": 3, "status": 0}, 0),
        ("NVLINK_EFFECTIVE_BER_RATIO", 0x0FFF, 15e-255),
        ("PLATFORM_TRAY_INDEX", {"trayIndex": 255}, UNSUPPORTED),
        ("PLATFORM_INFINIBAND_GUID", {"ibGuid": [0] * 16}, UNSUPPORTED),
        ("PLATFORM_CHASSIS_SERIAL_NUMBER", {"chassisSerialNumber": [255] * 16}, UNSUPPORTED),
    ],
)
def test_the_edges_of_each_conversion(name, answer, value):
    assert BY_NAME[f"DCGM_FI_DEV_{name}"].value(answer) == value
