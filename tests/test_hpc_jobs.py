"""`hpc_job` labels, from a directory that a prolog writes."""

import os

from tests.harness import replace_file

TEMP = "DCGM_FI_DEV_GPU_TEMP"


def jobs(page):
    return [(s["gpu"], s.get("GPU_I_ID"), s.get("hpc_job")) for s, _ in page.select(TEMP)]


def up(page):
    return page.value("nvml_exporter_source_up", source="hpc_job_mapping")


def test_each_job_gets_a_copy_and_a_bad_file_costs_only_its_own(start, node, tmp_path):
    mig = [{"instance": n, "slices": 1, "memory_mib": 9984, "used_mib": 9} for n in (2, 9)]
    node.change_gpu(1, mig=mig)
    directory, secret = tmp_path / "jobs", tmp_path / "secret"
    limits = {"file-bytes": 40, "job-id-bytes": 8, "jobs-per-file": 3}
    flags = [f"--hpc-job-mapping-max-{name}={limit}" for name, limit in limits.items()]
    exporter = start("--simulate", node, "--hpc-job-mapping-dir", directory, *flags)
    exporter.await_line(str(directory), "No such file")
    page = exporter.settled()
    assert (up(page), jobs(page)) == (0, [("0", None, None), ("1", "2", None), ("1", "9", None)])

    (directory / "1.9").mkdir(parents=True)
    for name in ("1", "1.2", "00", "notes"):
        replace_file(directory / name, f"in-{name}\n")
    (directory / "0").write_bytes(b'7\r\n\n a"\\\n7\n\xff')
    rest = [("1", "2", "in-1.2"), ("1", "9", None)]
    mine = [("0", None, job) for job in ("7", ' a"\\', "\ufffd")]
    page = exporter.until(lambda page: jobs(page) == mine + rest)
    assert up(page) == 1
    assert "nvml_workload_info" not in page

    secret.write_text("hunter2")
    spoilers = {
        "max-file-bytes": lambda path: path.write_text("1\n" * 21),
        "max-job-id-bytes": lambda path: path.write_text("123456789"),
        "max-jobs-per-file": lambda path: path.write_text("1\n2\n3\n4"),
    }
    for cause, spoil in (
        *spoilers.items(),
        ("a link", lambda path: path.symlink_to(secret)),
        ("a link", lambda path: path.hardlink_to(secret)),
        ("not a plain file", os.mkfifo),
    ):
        spoil(directory / "draft")
        (directory / "draft").replace(directory / "0")
        assert jobs(exporter.until(lambda page: not up(page))) == [("0", None, None), *rest]
        assert cause in exporter.lines(f"{directory}/0:")[-1]
        (directory / "0").unlink()
        exporter.until(up)
    assert len(exporter.lines(f"{directory}/0:")) == 6
