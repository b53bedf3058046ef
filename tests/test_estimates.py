"""--estimate-profiling: stand-ins for profiling fields, on GPUs that have no source for them."""

import pytest

from exporter.fields.catalog import BY_NAME
from exporter.fields.estimates import Estimates
from exporter.model.sources import ERROR, FROM_ENGINE, PENDING, REFUSED, STALE, UNSUPPORTED, Reason
from tests.harness import Node

ENGINE, SM = "DCGM_FI_PROF_GR_ENGINE_ACTIVE", "DCGM_FI_PROF_SM_ACTIVE"
PCIE_TX, PCIE_RX = "DCGM_FI_PROF_PCIE_TX_BYTES", "DCGM_FI_PROF_PCIE_RX_BYTES_PER_SECOND"
OLD_PCIE_TX = "dcgm_fi_prof_pcie_tx_bytes"
NVLINK, EACH_LINK = "DCGM_FI_PROF_NVLINK_TX_BYTES", "DCGM_FI_PROF_NVLINK_RX_BYTES_PER_LINK"
LINK_3, LINK_17 = "DCGM_FI_PROF_NVLINK_L3_TX_BYTES", "DCGM_FI_PROF_NVLINK_L17_TX_BYTES"
PCIE_TOTAL = "DCGM_FI_PROF_PCIE_TX_BYTES_TOTAL"
WITHOUT_NVLINK = {ENGINE, PCIE_TX, PCIE_RX, OLD_PCIE_TX}
ALL = Estimates.chosen(engine_active=False, profiling=True)


def marked(page, gpu):
    return {labels["field"] for labels, _ in page.select("nvml_gpu_field_estimated", gpu=gpu)}


def test_a_mixed_node_estimates_only_what_each_gpu_cannot_measure(start, tmp_path, counters):
    node = Node(tmp_path / "node.toml", gpus=3)
    node.change_gpu(0, card="a100-80gb")
    node.change_gpu(1, card="t4")
    rows = counters(*WITHOUT_NVLINK, NVLINK, EACH_LINK, LINK_3, LINK_17, SM, PCIE_TOTAL)
    exporter = start("--simulate", node, "-f", rows, env={"NVML_EXPORTER_ESTIMATE_PROFILING": 1})
    page = exporter.settled()

    assert marked(page, 0) == {*WITHOUT_NVLINK, NVLINK, EACH_LINK, LINK_3}
    assert (marked(page, 1), marked(page, 2)) == (WITHOUT_NVLINK, set())
    assert page.unavailable(0) == dict.fromkeys((LINK_17, SM, PCIE_TOTAL), "not_supported")
    assert set(page.unavailable(1).values()) == {"not_supported"}
    # The cards' files give these figures in KiB a second.
    assert page.value(PCIE_TX, gpu=0) == page.value(OLD_PCIE_TX, gpu=1) == 123_392 * 1024
    assert page.value(PCIE_RX, gpu=0) == 860_416 * 1024
    assert page.value(NVLINK, gpu=0) == pytest.approx(600_250 * 1024, rel=0.3)
    assert page.value(LINK_3, gpu=0) == pytest.approx(50_021 * 1024, rel=0.3)
    each = [value for _, value in page.select(EACH_LINK, gpu=0)]
    assert each == pytest.approx([50_021 * 1024] * 12, rel=0.3)

    page = start("--simulate", node, "-f", rows, "--estimate-engine-active").settled()
    assert marked(page, 0) == marked(page, 1) == {ENGINE}


@pytest.mark.parametrize("layout", [("--compat", "4.8", "-d", "g+i"), ("--compat", "4.9")])
def test_a_mig_cards_traffic_is_on_its_own_series_only(start, tmp_path, counters, layout):
    node = Node(tmp_path / "node.toml", gpus=1, card="a100-80gb")
    node.change_gpu(0, mig=[{"instance": n, "slices": 3, "memory_mib": 40192} for n in (1, 2)])
    rows = counters(ENGINE, PCIE_TX, "DCGM_FI_DEV_FB_USED")
    page = start("--simulate", node, "-f", rows, "--estimate-profiling", *layout).settled()
    assert page.select("DCGM_FI_DEV_FB_USED", GPU_I_ID=2)
    assert "GPU_I_ID" not in page.labels(PCIE_TX)
    assert "GPU_I_ID" not in page.labels("nvml_gpu_field_estimated")
    assert ENGINE not in page


def test_the_slow_calls_are_made_only_without_gpm_and_for_a_row(start, c_library, counters):
    c_library.build().set("calls")
    c_library.set("1.no_gpm")
    rows = counters(ENGINE)
    exporter = start("-f", rows, "--estimate-profiling", env=c_library.env())

    def asked():
        return {who for _, who, name in c_library.calls() if name == "nvmlDeviceGetPcieThroughput"}

    assert marked(exporter.settled(), 1) == {ENGINE}
    assert asked() == set()
    counters(ENGINE, PCIE_TX)
    page = exporter.until(lambda page: len(page.select(PCIE_TX)) == 2)
    assert page.value(PCIE_TX, gpu=1) == 20480 * 1024
    assert asked() == {"1"}


@pytest.mark.parametrize(
    ("lack", "stand_in", "expected"),
    [
        (UNSUPPORTED, 488, 488 * 1024),
        *((failure, 488, 488 * 1024) for failure in FROM_ENGINE.values()),
        *((failure, 488, failure) for failure in (PENDING, ERROR, STALE, REFUSED)),
        (UNSUPPORTED, ERROR, ERROR),
        (UNSUPPORTED, 0xFFFFFFFF, UNSUPPORTED),
        (FROM_ENGINE[Reason.STALE], UNSUPPORTED, FROM_ENGINE[Reason.STALE]),
    ],
)
def test_only_a_missing_source_or_a_failing_engine_is_replaced(lack, stand_in, expected):
    answers = {BY_NAME["DCGM_FI_DEV_PCIE_TX_THROUGHPUT"].source: stand_in}
    assert ALL.value(BY_NAME[PCIE_TX], lack, answers) == expected


def test_nothing_but_engine_activity_and_byte_rates_is_ever_estimated():
    first_names = {field.names[0] for field in BY_NAME.values() if field.source in ALL.allowed}
    rates = {
        field.names[0]
        for name, field in BY_NAME.items()
        if name.startswith(("DCGM_FI_PROF_PCIE_", "DCGM_FI_PROF_NVLINK_"))
        and not name.endswith("_TOTAL")
    }
    assert first_names == {ENGINE, *rates}
