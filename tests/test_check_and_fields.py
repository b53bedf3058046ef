"""The commands that need no GPU, the shipped counters files, and the field reference."""

import pytest

from exporter.fields.catalog import FIELDS
from exporter.fields.plan import load_plan, parse_plan, shipped
from tests.harness import ROOT, assert_one_line_error, run

TEMP = "DCGM_FI_DEV_GPU_TEMP"


def verdicts(result):
    rows = (line.split(maxsplit=3) for line in result.stdout.split("\n\n")[0].splitlines())
    return [(int(line), word, name, detail) for line, word, name, detail in rows]


def test_check_says_what_each_row_serves_and_passes_rows_that_are_no_mistake(counters):
    rows = (TEMP, "DCGM_FI_DEV_CPU_UTIL_TOTAL", "DCGM_FI_PROF_SM_ACTIVE", TEMP)
    result = run("check", counters(*rows, "DCGM_FI_DEV_SERIAL, label"))
    assert (result.returncode, result.stderr) == (0, "")
    assert verdicts(result) == [
        (1, "served", TEMP, "on every GPU"),
        (2, "served", rows[1], "on each core of a Grace CPU"),
        (3, "served", rows[2], "on Hopper and later, or Volta and later with -r; per MIG instance"),
        (4, "skipped", TEMP, "is already on line 1"),
        (5, "served", "DCGM_FI_DEV_SERIAL", "as a label, on data-centre cards"),
    ]
    assert result.stdout.endswith("4 served, 1 skipped, 0 mistaken\n")


def test_check_fails_on_mistakes_and_names_them_all(counters):
    rows = ("DCGM_FI_DEV_GPU_TMEP", "DCGM_FI_DEV_NAME", "DCGM_EXP_P2P_STATUS, label", "a\x1b[2J")
    result = run("check", counters(TEMP, *rows))
    assert_one_line_error(result, "line 2")
    assert verdicts(result)[1:4] == [
        (2, "MISTAKE", rows[0], f"is not a field; the nearest valid name is {TEMP}"),
        (3, "MISTAKE", rows[1], "is text, not a gauge; write label"),
        (4, "MISTAKE", "DCGM_EXP_P2P_STATUS", "is several series; write gauge"),
    ]
    assert verdicts(result)[4][2] == r"'a\x1b[2J'"


def test_check_of_a_missing_file_is_a_one_line_error(tmp_path):
    assert_one_line_error(run("check", tmp_path / "none.csv"), "No such file")


@pytest.mark.parametrize(
    ("name", "reason", "word"),
    [
        ("DCGM_FI_DEV_NVSWITCH_LATENCY_LOW_P00", "not_in_nvml", "removed"),
        ("DCGM_FI_DEV_VGPU_VM_NAME", "not_in_nvml", "vGPU host"),
        ("dcgm_fi_dev_connectx_health", "not_in_nvml", "ConnectX"),
        ("DCGM_FI_DEV_SUPPORTED_CLOCKS", "not_in_nvml", "binary"),
        ("DCGM_FI_DEV_DIAG_PCIE_RESULT", "not_in_nvml", "diagnostic"),
        ("DCGM_FI_IMEX_DOMAIN_STATUS", "not_in_nvml", "IMEX"),
        ("DCGM_EXP_FIELD_POLICY_ENABLED", "not_in_nvml", "DCGM's own"),
        ("DCGM_FI_DEV_VGPU_LICENSE_STATE", "unknown_field", "not a field"),
        ("DCGM_FI_DEV_CPU_AFFINITY_4", "unknown_field", "not a field"),
    ],
)
def test_a_field_that_nvml_lacks_is_told_from_a_slip(name, reason, word):
    [row] = parse_plan(f"{TEMP}, gauge\n{name}, gauge".encode(), "test").skipped
    assert row.reason == reason
    assert word in row.cause


def test_every_row_of_every_shipped_file_is_used():
    plans = {path.name: load_plan(path) for path in (ROOT / "counters").glob("*.csv")}
    assert len(plans) >= 5
    assert {name: plan.skipped for name, plan in plans.items()} == dict.fromkeys(plans, ())


def test_the_other_classic_files_keep_the_defaults_series():
    def series(name):
        return {(row.name, row.kind) for row in load_plan(shipped(name)).counters}

    assert series("default-counters.csv") == series("dcp-metrics-included.csv")
    assert series("default-counters.csv") < series("fleet-health.csv")


def test_the_list_of_fields_is_a_counters_file():
    plan = parse_plan(run("fields").stdout.encode(), "test")
    assert [(row.field, row.help) for row in plan.counters] == [(f, f.help) for f in FIELDS]
    assert plan.skipped == ()


def test_fields_finds_a_word_in_any_name():
    plan = parse_plan(run("fields", "Temp_Margin").stdout.encode(), "test")
    assert [row.name for row in plan.counters] == ["DCGM_FI_DEV_GPU_TEMP_LIMIT"]


@pytest.mark.parametrize(
    ("word", "hint"), [("gpu_tmep", "GPU_TEMP"), ("DCGM_FI_DEV_CONNECTX_NAME", "ConnectX")]
)
def test_fields_says_why_it_found_nothing(word, hint):
    assert_one_line_error(run("fields", word), word, hint)


def test_the_field_reference_is_current():
    written = (ROOT / "docs/fields.md").read_text()
    assert run("fields", "--markdown").stdout == written, "run `make fields`"
