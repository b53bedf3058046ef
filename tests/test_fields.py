"""Values, units and absences."""

from types import SimpleNamespace

import pytest

from exporter.model.sources import call
from exporter.nvml import fetcher
from tests.harness import Node

TEMP, UTIL = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_GPU_UTIL"
NVLINK, XID = "DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "DCGM_FI_DEV_XID_ERRORS"
ENERGY, ENGINE = "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "DCGM_FI_PROF_GR_ENGINE_ACTIVE"


def answers(gpu=0, **table):
    return {"kind": "answers", "gpu": gpu, "answers": table}


def test_fields_beyond_the_default_have_dcgms_units(start, tmp_path, counters):
    expected = {
        "DCGM_FI_DEV_FAN_SPEED": 38,
        "DCGM_FI_DEV_PSTATE": 2,
        "DCGM_FI_DEV_FB_TOTAL": 16376,
        "DCGM_FI_DEV_POWER_MGMT_LIMIT": 300,
        "DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN": 150,
        "DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX": 400,
        "DCGM_FI_DEV_POWER_MGMT_LIMIT_DEF": 320,
        "DCGM_FI_DEV_ENFORCED_POWER_LIMIT": 290,
        "DCGM_FI_DEV_ECC_SBE_VOL_TOTAL": 1,
        "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL": 2,
        "DCGM_FI_DEV_ECC_SBE_AGG_TOTAL": 3,
        "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL": 4,
    }
    card = answers(
        FanSpeed=38,
        PowerManagementLimit=300_900,
        EnforcedPowerLimit=290_000,
        FI_DEV_ECC_SBE_VOL_TOTAL=1,
        FI_DEV_ECC_DBE_VOL_TOTAL=2,
        FI_DEV_ECC_SBE_AGG_TOTAL=3,
        FI_DEV_ECC_DBE_AGG_TOTAL=4,
    )
    node = Node(tmp_path / "node.toml", gpus=1, card="rtx4080", faults=[card])
    page = start("--simulate", node, "-f", counters(*expected)).settled()
    assert {name: page.value(name) for name in expected} == expected


def test_values_and_rates_do_not_wait_for_the_interval(start, node):
    page = start("--simulate", node, "-c", 3_600_000).settled()
    assert page.by_gpu(TEMP) == {0: 59, 1: 59}
    assert page.by_gpu(NVLINK) == {0: 2500, 1: 2500}
    assert page.by_gpu(ENGINE) == {0: 0.995, 1: 0.995}


def test_a_number_that_means_nothing_is_absent(start, node, counters):
    odd = answers(
        FI_DEV_MEMORY_TEMP=0,
        Temperature=511,
        PerformanceState=32,
        PcieReplayCounter=0xFFFFFFFF,
        GPM_METRIC_GRAPHICS_UTIL=float("nan"),
        GPM_METRIC_DRAM_BW_UTIL=float("inf"),
        FI_DEV_REMAPPED_COR={"error": "NO_PERMISSION"},
    )
    expected = {
        "DCGM_FI_DEV_MEMORY_TEMP": "not_supported",
        TEMP: "implausible",
        "DCGM_FI_DEV_PSTATE": "not_supported",
        "DCGM_FI_DEV_PCIE_REPLAY_COUNTER": "not_supported",
        ENGINE: "error",
        "DCGM_FI_PROF_DRAM_ACTIVE": "error",
        "DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS": "no_permission",
    }
    node.suffer(odd)
    page = start("--simulate", node, "-f", counters(*expected, UTIL)).settled()
    assert page.unavailable(0) == expected
    for name in expected:
        assert page.by_gpu(name).keys() == {1}


def test_a_counter_that_goes_back_gives_no_rate_until_it_has_a_new_baseline(start, node):
    def traffic(start_at):
        counter = {"start": start_at, "per_second": 500_250}
        ways = ("RX", "TX")
        return answers(**{f"FI_DEV_NVLINK_THROUGHPUT_DATA_{way}": counter for way in ways})

    node.suffer(traffic(10**12))
    exporter = start("--simulate", node)
    assert exporter.settled().value(NVLINK, gpu=0) == 1000
    node.suffer(traffic(0))
    exporter.readings(4, always=lambda page: page.value(NVLINK, gpu=0) in (1000, None))
    exporter.until(lambda page: page.value(NVLINK, gpu=0) == 1000)


def test_an_error_is_not_remembered_as_unsupported(start, node):
    node.suffer(answers(FI_DEV_TOTAL_ENERGY_CONSUMPTION={"error": "UNKNOWN"}))
    exporter = start("--simulate", node)
    page = exporter.settled()
    assert (page.unavailable(0), page.states) == ({ENERGY: "error"}, ["ok", "ok"])
    node.recover()
    exporter.until(lambda page: page.value(ENERGY, gpu=0))


@pytest.mark.parametrize("nonsense", [{"error": "UNKNOWN"}, 0, 0xFFFFFFFF])
def test_a_fixed_value_is_read_until_it_is_plausible_and_anew_after_trouble(
    start, node, counters, nonsense
):
    width = "DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH"
    node.suffer(answers(MaxPcieLinkWidth=nonsense))
    exporter = start("--simulate", node, "-f", counters(width))
    assert list(exporter.settled().unavailable(0)) == [width]
    node.recover()
    exporter.until(lambda page: page.value(width, gpu=0) == 16)
    node.suffer(answers(MaxPcieLinkWidth=4, PowerUsage={"error": "UNKNOWN"}))
    exporter.until(lambda page: page.states[0] == "degraded" and page.value(width, gpu=0) == 4)
    node.recover()
    exporter.until(lambda page: page.states[0] == "ok" and page.value(width, gpu=0) == 16)


def test_a_temperature_limit_of_zero_is_not_kept_to_hide_overheating(start, node):
    slowdown = "TemperatureThreshold(TEMPERATURE_THRESHOLD_SLOWDOWN)"
    node.suffer(answers(**{slowdown: 0}))
    exporter = start("--simulate", node)
    exporter.settled()
    node.suffer(answers(**{slowdown: 92, "Temperature(TEMPERATURE_GPU)": 93}))
    exporter.until(lambda page: page.value("nvml_gpu_action", gpu=0, reason="overheating"))


def test_a_fixed_value_is_read_again_after_a_minute(monkeypatch):
    cache, width = fetcher.SupportCache(), call("MaxPcieLinkWidth")

    def read(now, lanes):
        monkeypatch.setattr(fetcher, "time", SimpleNamespace(monotonic=lambda: now))
        cache.begin(reprobe=False)
        return cache.answer([width], lambda asked: dict.fromkeys(asked, lanes))[width]

    assert [read(1000, 8), read(1059, 16), read(1060, 16)] == [8, 8, 16]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (79, "GPU has fallen off the bus"),
        (63, "Memory row or page queued for repair"),
        (999, "Unknown Error"),
    ],
)
def test_the_last_xid_is_served_at_once_and_outlives_its_gpu(start, node, code, message):
    exporter = start("--simulate", node, "-c", 200 if code == 79 else 3_600_000)
    before = exporter.settled()
    assert before.by_gpu(XID, err_code=0, err_msg="No Error") == {0: 0, 1: 0}

    node.suffer({"kind": "xid", "gpu": 1, "xid": code}, {"kind": "lost", "gpu": 1})
    page = exporter.until(lambda page: page.by_gpu(XID) == {0: 0, 1: code})
    assert page.value(XID, gpu=1, err_code=code, err_msg=message) == code
    exporter.worker(1).kill()
    page = exporter.until(lambda page: page.value("nvml_exporter_worker_restarts_total", gpu=1))
    assert page.value(XID, gpu=1) == code


def test_no_xid_gauge_where_xids_cannot_be_watched(start, node):
    node.suffer(answers(SupportedEventTypes=0x3))
    page = start("--simulate", node).settled()
    assert page.by_gpu(XID) == {1: 0}
    assert page.unavailable(0) == {XID: "not_supported"}
