"""What outlives a restart, a reset and a reboot, through the real process and its files."""

import json
import os
import resource

import pytest

from tests.harness import Node, assert_one_line_error, run, wait_for
from tests.test_xids import append, line, xid

ACTION, HEALTH = "nvml_gpu_action", "nvml_gpu_health"
ENERGY, LINK_3 = "FI_DEV_TOTAL_ENERGY_CONSUMPTION", "FI_DEV_NVLINK_GET_STATE(3)"
JOB = {"scheduler": "slurm", "workload": "777", "user": "user1"}


def faults(page):
    return {(s.get("gpu"), s["reason"]) for s, _ in page.select(ACTION)}


def state_up(page):
    return page.value("nvml_exporter_source_up", source="state")


class Host:
    """A simulated node with a state directory and a kernel log, and the exporter now on it."""

    def __init__(self, start, directory):
        self._start, self.exporter = start, None
        self.node, self.log = Node(directory / "node.toml"), directory / "kmsg"
        self.directory, self.file = directory / "state", directory / "state/state.json"
        self.flags = ["--simulate", self.node, "--state-dir", self.directory, "--kmsg", self.log]
        self.log.touch()

    def start(self, *flags, **options):
        self.exporter = self._start(*self.flags, *flags, **options)
        return self.exporter

    def saved(self, text):
        wait_for(lambda: self.file.exists() and text in self.file.read_text())

    def kill(self, once_saved="GPU-"):
        self.saved(once_saved)
        self.exporter.stop()

    def shows(self, *expected):
        return self.exporter.until(lambda page: page.settled and faults(page) == set(expected))

    def stays(self, *expected, gpu=0):
        """From the very next page on."""
        return self.exporter.readings(3, gpu, always=lambda page: faults(page) == set(expected))

    def history(self, gpu=0):
        return json.loads(self.exporter.get("/api/v1/gpus").body)["gpus"][gpu]["history"][::-1]

    def clear(self, name):
        result = run("clear", name, "--state-dir", self.directory)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def doctor(self):
        result = run("doctor", "--json", *self.flags)
        report = json.loads(result.stdout)
        return result.returncode, {each["reason"] for each in report["findings"]} - {None}


@pytest.fixture
def host(start, tmp_path):
    return Host(start, tmp_path)


def test_a_critical_xid_outlives_a_kill_and_ends_with_a_reset_made_meanwhile(host):
    host.node.change_gpu(0, held_by=[JOB])
    host.start("--workloads").until(lambda page: page.settled and "nvml_workload_info" in page)
    host.node.suffer(xid(0, 119))
    host.kill("xid_119")
    assert host.doctor() == (2, {"xid_119"})
    host.start()
    assert state_up(host.stays(("0", "xid_119"))) == 1

    host.kill()
    host.node.change_gpu(0, answers={ENERGY: 5})
    host.start()
    host.shows()
    assert [(each["kind"], each["reasons"], each["jobs"]) for each in host.history()] == [
        ("fault", ["xid_119"], ["Slurm job 777 of user1"]),
        ("reset", ["xid_119"], []),
    ]
    host.exporter.await_line("GPU 0", "has had a reset", "xid_119")


def test_a_healthy_node_is_saved_once_and_stays_quiet_through_restarts_and_reboots(host):
    for boot in ("first", "first", "second", "third", "fourth"):
        host.node.change(boot_id=boot)
        host.start()
        host.stays()
        host.saved(boot)
        written = host.file.stat().st_ino, host.file.stat().st_mtime_ns
        host.kill()
    host.start()
    host.stays()
    assert (host.file.stat().st_ino, host.file.stat().st_mtime_ns) == written
    assert [each["kind"] for each in host.history()] == ["reboot"] * 3
    assert sorted(os.listdir(host.directory)) == ["exporter.sock", "state.json"]


def test_a_verdict_is_served_while_the_driver_is_down_or_the_gpus_are_released(host, tmp_path):
    host.node.change_gpu(1, answers={"FI_DEV_ECC_DBE_VOL_TOTAL": 1})
    host.start("--release-file", release := tmp_path / "release")
    standing = faults(host.shows(("1", "uncorrectable_ecc")))
    release.touch()
    host.exporter.until(lambda page: page.driver == "released", lambda p: faults(p) == standing)
    host.kill("uncorrectable_ecc")
    host.node.suffer({"kind": "library_absent"})
    host.start().until(lambda p: p.driver == "library_not_found", lambda p: faults(p) == standing)
    assert host.exporter.get("/ready").status == 200


def test_a_reboot_ends_what_it_mends_and_a_new_card_starts_clean(host):
    host.start().settled()
    append(host.log, line(79), line(64, bus="1b"))
    host.shows(("0", "xid_79"), ("1", "xid_64"))
    host.kill("xid_64")
    host.node.change(boot_id="another")
    host.start()
    host.stays(("1", "xid_64"))

    host.kill("another")
    uuid = host.exporter._last.labels("nvml_gpu_up", gpu=1)["UUID"]
    host.node.change_gpu(1, answers={"UUID": "GPU-new"})
    host.start()
    host.shows()
    assert host.history(1) == []

    host.kill("GPU-new")
    host.node.change_gpu(0, answers={"UUID": uuid})  # the old card, in another slot
    host.start()
    host.shows(("0", "xid_64"))


def test_an_xid_logged_while_we_were_down_stands_and_one_that_was_mended_does_not_return(host):
    host.start().settled()
    append(host.log, line(95))
    host.shows(("0", "xid_95"))
    assert "Recorded: clear by" in host.clear(0)
    host.kill()
    append(host.log, line(119, bus="1b"))
    host.start()
    page = host.shows(("1", "xid_119"))
    assert page.by_gpu(HEALTH, check="xid") == {0: 0, 1: 2}


def test_without_memory_an_old_critical_xid_is_a_warning_that_names_it(host):
    append(host.log, line(119))
    host.flags[3] = "off"
    host.start()
    page = host.shows(("0", "xid_119"))
    assert (page.by_gpu(HEALTH, check="xid"), state_up(page)) == ({0: 1, 1: 0}, None)
    assert host.doctor() == (1, {"xid_119"})
    unknown = json.loads(host.exporter.get("/api/v1/gpus").body)["unknown"]
    assert unknown["reason"] == "xid_in_doubt"


def test_a_passing_error_is_no_reset(host):
    host.start().settled()
    host.node.suffer(xid(0, 95))
    host.shows(("0", "xid_95"))
    for error in ("GPU_NOT_FOUND", "GPU_IS_LOST", "RESET_REQUIRED"):
        host.node.change_gpu(0, answers={"PcieReplayCounter": {"error": error}})
        host.exporter.until(lambda page: page.states[0] != "ok")
        host.node.change_gpu(0, answers=None)
        host.exporter.in_states("ok", "ok")
        host.stays(("0", "xid_95"))


def test_a_link_that_is_down_and_a_sensor_that_has_died_outlive_a_reset_and_a_reboot(host):
    host.start().settled()
    host.node.change_gpu(0, answers={LINK_3: 0})
    host.node.change_gpu(1, answers={"PowerUsage": {"error": "NOT_SUPPORTED"}})
    standing = (("0", "nvlink_down"), ("1", "gpu_degraded"))
    host.exporter.until(lambda page: faults(page) == set(standing))
    host.saved("nvlink_down")
    host.kill("gpu_degraded")
    host.node.change_gpu(0, answers={LINK_3: 0, ENERGY: 5})
    host.start()
    assert host.stays(*standing).states == ["ok", "degraded"]

    host.kill('"reset"')
    host.node.change(boot_id="another")
    host.start().in_states("ok", "degraded", always=lambda page: standing[0] in faults(page))
    host.clear("0000:1a:00.0")
    assert "It still shows gpu_degraded" in host.clear(1)
    host.stays(standing[1])


def test_a_fault_that_returns_after_two_repairs_escalates_until_it_is_cleared(host):
    for boot in range(3):
        host.node.change(boot_id=f"boot-{boot}")
        host.start()
        host.shows()
        append(host.log, line(79, text=f"in boot {boot}"))
        escalated = [("0", "repeated_xid_79")] * (boot == 2)
        host.shows(("0", "xid_79"), *escalated)
        host.kill("repeated" if escalated else '"at": ')
    host.node.change(boot_id="last")
    host.start()
    page = host.stays(*escalated)
    assert page.labels(ACTION)["action"] == "contact_support"
    [finding] = json.loads(host.exporter.get("/api/v1/gpus").body)["findings"]
    assert finding["message"].count("reboot at ") == 2

    host.kill("last")
    assert "No exporter is running" in host.clear(page.labels(ACTION)["UUID"])
    host.start()
    host.stays()
    append(host.log, line(79, text="once more"))
    host.shows(("0", "xid_79"))
    wait_for(lambda: sorted(os.listdir(host.directory)) == ["exporter.sock", "state.json"])


def test_gpus_keep_their_numbers_and_their_jobs_when_one_is_gone(host, tmp_path):
    (jobs := tmp_path / "jobs").mkdir()
    for gpu in (0, 1):
        (jobs / str(gpu)).write_text(f"job-{gpu}\n")

    def mapping(page):
        found = page.select("DCGM_FI_DEV_GPU_TEMP")
        up = page.value("nvml_exporter_source_up", source="hpc_job_mapping")
        return [(s["gpu"], s["pci_bus_id"][9:11], s.get("hpc_job")) for s, _ in found], up

    host.start().settled()
    host.kill("1B:00")
    host.node.suffer({"kind": "off_bus", "gpu": 0})
    host.start("--hpc-job-mapping-dir", jobs).in_states("missing", "ok")
    host.exporter.until(lambda page: mapping(page) == ([("1", "1B", "job-1")], 1))

    host.kill()
    host.start("--hpc-job-mapping-dir", jobs, "--state-dir", "off").await_line("in doubt")
    page = host.exporter.until(lambda page: mapping(page) == ([("0", "1B", None)], 0))
    assert page.by_gpu("nvml_gpu_number_in_doubt") == {0: 1}


def test_a_card_that_is_absent_after_a_reboot_is_missing_until_it_is_cleared(host):
    host.start().settled()
    host.kill("1B:00")
    host.node.change(boot_id="another", gpus=[{"card": "h100", "bus_id": "0000:1b:00.0"}])
    page = host.start().in_states("missing", "ok")
    assert faults(page) == {("0", "gpu_missing")}
    assert page.by_gpu("nvml_gpu_number_in_doubt") == {0: 1, 1: 1}
    host.kill("gpu_missing")
    host.clear(0)
    host.node.change(boot_id="a third")
    host.start().in_states("ok", always=lambda page: not faults(page))


def test_a_card_is_missed_even_if_the_rest_have_taken_its_address(host):
    def fit(*names):
        uuids = ({"answers": {"UUID": f"GPU-{name}"}} for name in names)
        gpus = [card | uuid for card, uuid in zip(cards("1a", "1b", "1c"), uuids, strict=False)]
        host.node.change(boot_id="".join(names), gpus=gpus)
        return host.start()

    fit("a", "b", "c").settled()
    host.kill("GPU-c")
    page = fit("a", "c").until(lambda page: page.value(ACTION, UUID="GPU-b"))
    assert page.states == ["ok", "ok", "missing"]


def test_a_new_card_inherits_nothing_from_one_that_never_named_itself(host):
    host.node.suffer({"kind": "lost", "gpu": 0})
    host.start().in_states("lost", "ok")
    append(host.log, line(64))
    host.kill("xid_64")
    host.node.change(boot_id="another", faults=[])
    host.start()
    host.shows()


def test_a_driver_that_loads_after_the_exporter_is_no_reset(host):
    host.node.suffer({"kind": "driver_not_loaded"})
    host.start("-c", 1000).until(lambda page: page.driver == "driver_not_loaded")
    host.node.recover()
    host.exporter.settled()
    append(host.log, line(119))
    host.shows(("0", "xid_119"))
    host.exporter.readings(6, always=faults)  # which outlast a scan of the bus
    assert [each["kind"] for each in host.history()] == ["fault"]


def test_clearing_a_gpu_that_cannot_be_read_does_not_accept_whatever_links_it_returns_with(host):
    host.start().settled()
    host.kill("1B:00")
    host.clear(0)
    host.node.change_gpu(0, answers={LINK_3: 0})
    host.start()
    host.shows(("0", "nvlink_down"))


def test_doctor_sees_the_xids_of_gpus_that_the_exporter_left_out_and_misses_none_withheld(host):
    host.start("-d", "g:0").settled()
    append(host.log, line(119, bus="1b"), line(94))
    host.kill("xid_94")
    host.node.change(
        gpus=[{"card": "h100", "bus_id": "0000:1b:00.0"}], others_on_bus=["0000:1a:00.0"]
    )
    assert host.doctor() == (1, {"xid_119"})


def cards(*buses):
    return [{"card": "t4", "bus_id": f"0000:{bus}:00.0"} for bus in buses]


@pytest.mark.parametrize(
    ("change", "count"),
    [
        ({"boot_id": "new addresses", "gpus": cards("2a", "2b", "2c")}, 3),
        ({"boot_id": "a smaller machine", "gpus": cards("2a")}, 1),
        (
            {
                "container": True,
                "gpus": cards("1c"),
                "others_on_bus": ["0000:1a:00.0", "0000:1b:00.0"],
            },
            1,
        ),
    ],
    ids=["new addresses", "a smaller machine", "another share of the GPUs"],
)
def test_gpus_that_are_rightly_absent_are_not_missed(host, change, count):
    host.node.change(gpus=cards("1a", "1b", "1c"))
    host.start().settled()
    host.kill("1C:00")
    host.node.change(**change)
    host.start().until(lambda page: page.states == ["ok"] * count, lambda page: not faults(page))


@pytest.mark.parametrize(
    "content",
    [b'{"version": 1, "gpus": [', b'{"version": 1, "gpus": 7}', b"[" * 100_000, b'{"version": 2}'],
    ids=["cut short", "another shape", "deep", "newer"],
)
def test_a_file_that_cannot_be_used_is_kept_and_stops_nothing(host, content):
    host.directory.mkdir()
    host.file.write_bytes(content)
    host.start()
    assert state_up(host.stays()) == 0
    [kept] = [path for path in host.directory.glob("state.*") if path.read_bytes() == content]
    assert (kept == host.file) == (b"2" in content)
    assert kept.name in host.exporter.await_line("The source state is down")
    kept.unlink()
    host.exporter.until(state_up)
    host.saved("GPU-")


def test_a_full_disk_keeps_the_last_file_and_is_caught_up_with(host):
    host.start().settled()
    host.saved("1B:00")
    pid, unlimited = host.exporter.process.pid, resource.RLIM_INFINITY
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1000, unlimited))
    host.node.suffer(xid(0, 119))
    host.exporter.until(lambda page: faults(page) and state_up(page) == 0)
    assert len(json.loads(host.file.read_text())["gpus"]) == 2
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    host.exporter.until(state_up)
    assert "xid_119" in host.file.read_text()


def test_a_second_exporter_writes_nothing_until_it_takes_over_with_all_that_was_saved(host):
    (first := host.start()).settled()
    append(host.log, line(95))
    host.saved("xid_95")
    host.start("--kmsg", os.devnull)
    assert state_up(host.stays(("0", "xid_95"))) == 0
    append(host.log, line(119, bus="1b"))
    host.saved("xid_119")
    host.clear(0)
    first.stop()
    host.exporter.until(state_up)
    host.shows(("1", "xid_119"))


def test_clear_names_what_it_cannot_do(host):
    assert_one_line_error(run("clear", 0, "--state-dir", host.directory), host.directory, "No such")
    host.start().settled()
    host.saved("1B:00")
    assert_one_line_error(run("clear", 7, "--state-dir", host.directory), "'7'", "GPU 1 (")
