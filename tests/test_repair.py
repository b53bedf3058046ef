"""From a fault to the return to service: asking the exporter, release, resume and report."""

import json
import socket

import pytest
import trustme

from tests.harness import assert_one_line_error, run, wait_for
from tests.test_memory import ENERGY, JOB, LINK_3, Host
from tests.test_xids import append, line
from tests.web import hashed, write_config, write_identity
from tools.harness.nodes import DeadMount

BUS = "00000000:1A:00.0"


@pytest.fixture
def host(start, tmp_path):
    return Host(start, tmp_path)


def command(host, *words):
    return run(*words, "--state-dir", host.directory)


def npd(*flags):
    result = run("doctor", "--exit-codes", "npd", *flags)
    [text] = result.stdout.splitlines()
    assert len(text) <= 80
    return result.returncode, text


def test_every_output_gives_one_cause_and_the_same_steps_until_the_repair_is_verified(host):
    host.node.change_gpu(0, held_by=[JOB])
    exporter = host.start("--workloads")
    exporter.until(lambda page: page.settled and "nvml_workload_info" in page)
    assert npd("--from", exporter.url) == (0, "No GPU has failed")
    append(host.log, line(119))
    said = host.shows(("0", "xid_119")).labels("nvml_gpu_advice")
    cause, steps = said["cause"], said["steps"]
    assert (cause, said["jobs"]) == (
        "Xid 119: GSP firmware did not answer",
        "Slurm job 777 of user1",
    )
    order = ("Drain", "nvml-exporter release", f"nvidia-smi -r -i {BUS}", "nvml-exporter resume")
    assert sorted(order, key=steps.index) == list(order)

    exporter.await_line(cause, "Slurm job 777", steps)
    [finding] = json.loads(exporter.get("/api/v1/gpus").body)["findings"]
    assert (finding["message"], finding["advice"]) == (cause, steps)
    asked = run(
        "doctor", "--json", "--from", exporter.url, env={"NVML_EXPORTER_LIBRARY": "/absent"}
    )
    report = json.loads(asked.stdout)
    [failure] = [each for each in report["findings"] if each["level"] != "pass"]
    assert (asked.returncode, failure["message"], failure["fix"]) == (2, cause, steps)
    assert report["gpus"][0]["history"][0]["jobs"] == ["Slurm job 777 of user1"]
    assert npd("--from", host.directory) == (1, f"GPU 0 xid_119 reset_gpu: {cause}")

    assert command(host, "release").returncode == 0
    assert [child.name() for child in exporter.children()] == ["nvml-template"]
    unmended = command(host, "resume")
    assert (unmended.returncode, cause in unmended.stdout) == (2, True)
    command(host, "release")
    host.node.change_gpu(0, answers={ENERGY: 5})
    mended = command(host, "resume")
    assert (mended.returncode, "History: reset at" in mended.stdout) == (0, True)


def test_a_release_outlives_a_restart_but_not_a_reboot_and_resume_waits_for_the_links(host):
    assert_one_line_error(command(host, "release"), "no answer", host.directory)
    host.start().settled()
    command(host, "release")
    host.kill()
    host.start().until(lambda page: page.driver == "released", lambda page: page.driver != "up")
    assert npd("--from", host.directory)[0] == 2

    host.kill()
    host.node.change(boot_id="another")
    host.node.change_gpu(1, answers={ENERGY: 5, LINK_3: 0})
    host.start()
    host.shows()
    training = command(host, "resume", "--timeout", "1s")
    assert (training.returncode, "nvlink_down on GPU 1" in training.stdout) == (2, True)
    host.node.change_gpu(1, answers={ENERGY: 6})
    assert command(host, "resume").returncode == 0


def test_a_release_that_a_stuck_process_prevents_fails_and_says_why(start, c_library, tmp_path):
    flags = ("--state-dir", tmp_path / "state")
    exporter = start(*flags, "--read-timeout", 1500, env=c_library.build().env())
    exporter.settled()
    c_library.set("0.block")
    exporter.in_states("hung", "ok")
    assert_one_line_error(run("release", *flags, "--timeout", "3s"), "stuck in the driver")


def test_resume_fails_while_link_errors_go_on_or_the_memory_is_lost(host):
    errors = {"FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL": {"start": 0, "per_second": 5000}}
    host.start("-c", 3_600_000).settled()
    command(host, "release")
    host.node.change_gpu(0, answers=errors | {ENERGY: 5})
    unmended = command(host, "resume")
    assert (unmended.returncode, "transmission errors" in unmended.stdout) == (2, True)

    host.kill()
    host.file.write_text("garbage")
    host.node.change_gpu(0, answers=None)
    host.start().settled()
    (host.directory / "exporter.sock").unlink()
    wait_for((host.directory / "exporter.sock").exists)
    assert command(host, "resume").returncode == 1
    assert npd("--from", host.directory)[1].startswith("state_down")
    assert "no effect" in run("doctor", "--from", host.directory, "--expect-gpus", 8).stderr


def test_a_gpu_that_has_cooled_down_is_not_mended_and_its_jobs_name_stays_text(host):
    host.node.change_gpu(0, held_by=[JOB | {"workload": "7\x1b[2J\n\u202e"}])
    host.start("--workloads").until(lambda page: page.settled and "nvml_workload_info" in page)
    host.node.change_gpu(0, answers={"Temperature(TEMPERATURE_GPU)": 90})
    host.shows(("0", "overheating"))
    host.node.change_gpu(0, answers=None)
    page = host.stays(("0", "overheating"))
    assert page.labels("nvml_gpu_advice")["jobs"] == "Slurm job 7?[2J?? of user1"


def test_a_command_gives_up_on_a_dead_mount(tmp_path):
    (mount := DeadMount(tmp_path / "mount")).die(forever=True)
    result = run("report", "--state-dir", mount.directory, "--simulate", "t4", env=mount.env)
    assert (result.returncode, "does not answer" in result.stderr) == (2, True)


def test_a_report_has_the_evidence_when_the_gpu_is_dead_and_no_exporter_runs(host):
    counts = {"FI_DEV_ECC_DBE_AGG_TOTAL": 3, "FI_DEV_REMAPPED_UNC": 2, "Serial": "1650000000007"}
    host.node.change_gpu(0, held_by=[JOB], answers=counts)
    host.start("--workloads", env={"NOMAD_TOKEN": "a-secret"}).until(
        lambda page: page.settled and "nvml_workload_info" in page
    )
    append(host.log, *[line(79, text="GPU has fallen \x1b[0moff the bus.")] * 2)
    append(host.log, *(line(code) for code in (13, 31, 43) * 100))
    host.node.suffer({"kind": "lost", "gpu": 0})
    host.saved('"times": 100')
    host.kill("gpu_lost")

    host.node.suffer({"kind": "load_hang"})
    [gpu] = json.loads(run("report", 0, "--json", *host.flags).stdout)["gpus"]
    assert (gpu["serial"], gpu["driver_version"]) == ("1650000000007", "590.48.01")
    assert gpu["counts"]["lifetime_uncorrectable_errors"] == 3
    assert gpu["counts"]["rows_remapped_uncorrectable"] == 2
    assert {fault["reason"] for fault in gpu["faults"]} == {"gpu_lost", "xid_79"}
    assert [(each["code"], each["times"]) for each in gpu["xids"]][:2] == [(79, 2), (13, 100)]
    assert json.loads(command(host, "report", "--json").stdout)["simulated"] is None
    text = command(host, "report").stdout
    for words in (
        "NVRM: Xid (PCI:0000:1a:00): 79",
        "under Slurm job 777",
        "GPU 1 (",
        "96.00.A5.00.01",
    ):
        assert words in text
    assert ("\x1b" in text, "a-secret" in text) == (False, False)


def test_without_memory_a_report_comes_from_one_look():
    report = json.loads(run("report", "--json", "--simulate", "t4").stdout)
    assert (report["source"], report["simulated"]) == ("one look", True)
    assert [gpu["counts"]["retired_double"] for gpu in report["gpus"]] == [0, 0]


def test_doctor_is_let_in_with_tls_and_a_password_and_is_never_healthy_without(start, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.crt")
    authority.issue_cert("me").private_key_and_cert_chain_pem.write_to_path(me := tmp_path / "me")
    verify = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}
    tls, users = write_identity(tmp_path, authority) | verify, {"prom": hashed("s@cret")}
    config = write_config(tmp_path, tls_server_config=tls, basic_auth_users=users)
    exporter = start("--simulate", "a10g-err", "--web-config-file", config)
    exporter.await_line("is degraded")
    (password := tmp_path / "password").write_bytes(b"\xef\xbb\xbfs@cret\r\n")
    url, trust = exporter.url.replace("//", "//prom:wr0ng@"), ("--ca-file", ca, "--cert-file", me)

    assert npd("--from", url, *trust, "--password-file", password)[1].startswith("GPU 0 gpu_degr")
    for flags, why in ((trust, "status 401"), (trust[2:], "CERTIFICATE_VERIFY_FAILED")):
        refused = run("doctor", "--from", url, *flags)
        assert (refused.returncode, why in refused.stdout) == (2, True)
        assert "wr0ng" not in refused.stdout + refused.stderr


def test_a_server_that_never_answers_is_unknown():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        status, text = npd("--from", f"127.0.0.1:{silent.getsockname()[1]}", "--timeout", "200ms")
    assert (status, text.startswith("exporter no_answer")) == (2, True)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ({"kind": "answers", "answers": {"FI_DEV_REMAPPED_PENDING": 1}}, 0),
        ({"kind": "version_mismatch"}, 1),
        ({"kind": "library_absent"}, 2),
        ({"kind": "unlisted"}, 2),
        ({"kind": "answers", "answers": {ENERGY: 5, "GpuFabricInfoV": {"state": 2}}}, 2),
    ],
)
def test_npd_takes_a_warning_for_well_and_our_own_trouble_for_unknown(node, fault, status):
    node.suffer(fault)
    assert npd("--simulate", node)[0] == status
