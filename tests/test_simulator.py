"""Node files, and recordings of sick nodes."""

import pytest

from tests.harness import Node, assert_one_line_error, run


def test_with_no_name_it_serves_eight_h100s_under_a_moving_load(start):
    exporter = start("--simulate")
    first = exporter.settled()
    assert first.states == ["ok"] * 8
    assert first.labels("nvml_exporter_build_info")["simulated"] == "true"
    power = "DCGM_FI_DEV_POWER_USAGE"
    exporter.until(lambda page: page.by_gpu(power) != first.by_gpu(power))


def test_a_fault_starts_and_clears_on_the_nodes_own_clock(start, tmp_path):
    path = tmp_path / "node.toml"
    path.write_text(
        'format = 1\nextends = "t4"\nfaults = [{ kind = "lost", gpu = 1, after = 1, until = 5 }]'
    )
    exporter = start("--simulate", path)
    exporter.in_states("ok", "lost")
    exporter.in_states("ok", "ok")


def test_the_load_crash_incident_names_its_signal_and_ends(start):
    exporter = start("--simulate", "load-crash")
    assert "SIGFPE" in exporter.await_line("(crashed)")
    assert exporter.settled().states == ["ok"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('format = 2\ndriver = "590.1"', "format = 2"),
        ("format = 1\ndriver = x", "line 2"),
        ("format = 1", "driver"),
        ('format = 1\nextends = "t5"', "none of a100-engine, a100-hang"),
        ('format = 1\nextends = "t4"\ncolour = 1', "colour"),
        ('format = 1\nextends = "t4"\nfaults = [{ kind = "melt" }]', "'melt' is none of"),
        ('format = 1\nextends = "t4"\nfaults = [{ kind = "err", gpu = 2 }]', "GPU 2"),
        ('format = 1\ndriver = "590.1"\ngpus = [{ bus_id = "here" }]', "not a PCI address"),
        ('format = 1\nextends = "t4"\nanswers = { FI_DEV_NONE = 1 }', "FI_DEV_NONE"),
    ],
)
def test_a_bad_node_file_is_a_one_line_error(tmp_path, content, cause):
    path = tmp_path / "node.toml"
    path.write_text(content)
    assert_one_line_error(run("--simulate", path), path, cause)


def test_a_sick_node_is_recorded_as_sick(start, tmp_path):
    kinds = ("err", "lost", "block", "crash")
    faults = [{"kind": kind, "gpu": gpu} for gpu, kind in enumerate(kinds)]
    node = Node(tmp_path / "node.toml", gpus=5, faults=faults)
    recording = tmp_path / "recording.toml"
    recording.write_text(run("record", "--simulate", node, "--read-timeout", 1500).stdout)
    exporter = start("--simulate", recording, "--read-timeout", 1500)
    page = exporter.in_states("degraded", "lost", "hung", "crashed", "ok")
    assert page.by_gpu("DCGM_FI_DEV_FB_USED") == {0: 19818, 4: 19818}


def test_a_node_without_a_driver_is_recorded_as_such(start, node, tmp_path):
    node.suffer({"kind": "version_mismatch"})
    recording = tmp_path / "recording.toml"
    assert run("record", "--simulate", node, recording).returncode == 0
    page = start("--simulate", recording).until(lambda page: page.driver == "version_mismatch")
    assert page.value("nvml_gpus", source="pci") == 2


def test_record_overwrites_nothing(node):
    before = node.path.read_text()
    assert_one_line_error(run("record", "--simulate", "t4", node), "already exists")
    assert node.path.read_text() == before


def test_the_real_h200s_recording_agrees_with_what_nvidia_smi_showed(start):
    """nvidia-smi ran a few seconds before the recording, under the same load."""
    page = start("--simulate", "h200-recorded").settled()
    assert page.labels("nvml_gpu_state", state="ok")["modelName"] == "NVIDIA H200"
    for field, (shown, tolerance) in {
        "GPU_TEMP": (62, 1),
        "MEMORY_TEMP": (52, 1),
        "POWER_USAGE": (690.09, 10),
        "SM_CLOCK": (1485, 30),
        "MEM_CLOCK": (3201, 0),
        "GPU_UTIL": (100, 1),
        "MEM_COPY_UTIL": (23, 0),
        "FB_USED": (883, 1),  # nvidia-smi rounds up, DCGM down
        "FB_FREE": (142274, 1),
        "FB_RESERVED": (616, 1),
    }.items():
        assert page.value(f"DCGM_FI_DEV_{field}") == pytest.approx(shown, abs=tolerance), field
    assert [value for _, value in page.select("nvml_gpu_health")] == [0] * 13
    assert page.unavailable(0) == {"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL": "not_supported"}
