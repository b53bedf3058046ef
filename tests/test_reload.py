"""The counters change while the exporter runs."""

import signal
import subprocess

from tests.api_server import NAME, NAMESPACE
from tests.harness import Exporter, replace_file, wait_for

TEMP, POWER, CLOCK = (f"DCGM_FI_DEV_{n}" for n in ("GPU_TEMP", "POWER_USAGE", "SM_CLOCK"))
RATE, DRIVER, MEM_CLOCK = (
    "DCGM_FI_PROF_GR_ENGINE_ACTIVE",
    "DCGM_FI_DRIVER_VERSION",
    "DCGM_FI_DEV_MEM_CLOCK",
)
SUCCESS = "nvml_exporter_config_reload_success"


def csv(*names):
    return "".join(
        f"{n}, {'label' if n in (DRIVER, MEM_CLOCK) else 'gauge'}, help\n" for n in names
    )


def serves(*names):
    return lambda page: {name for name in page.samples if name.startswith("DCGM")} == set(names)


def unbroken(*names):
    return lambda page: all(len(page.select(name)) == 2 for name in names)


def succeeded(value):
    return lambda page: page.value(SUCCESS) == value


def test_a_changed_file_is_followed_with_no_gap_and_no_restart(start, node, tmp_path):
    def mount(version, text):  # as the kubelet updates a ConfigMap volume
        (tmp_path / version).mkdir()
        (tmp_path / version / "metrics").write_text(text)
        (tmp_path / "..new").symlink_to(version)
        (tmp_path / "..new").replace(tmp_path / "..data")

    mount("..1", csv(TEMP, RATE))
    path = tmp_path / "counters.csv"
    path.symlink_to("..data/metrics")
    exporter = start("--simulate", node, "-f", path, "-c", 400)
    exporter.settled()
    workers = [exporter.worker(gpu).pid for gpu in (0, 1)]

    def whole(page):
        return unbroken(TEMP, RATE)(page) and page.value(SUCCESS) == 1

    mount("..2", csv(TEMP, RATE, POWER))
    exporter.until(serves(TEMP, RATE, POWER), always=whole)

    # An editor moves the file away and writes a new one, a piece at a time.
    path.rename(tmp_path / "counters.csv~")
    exporter.readings(1, always=whole)
    with path.open("w", buffering=1) as file:
        file.write(csv(CLOCK))
        exporter.readings(1, always=whole)
        file.write(csv(TEMP, RATE))
    exporter.until(serves(TEMP, RATE, CLOCK), always=whole)

    replace_file(path, "DCGM_FI_DEV_GPU_TMEP, gauge, help\n")
    exporter.until(succeeded(0), always=unbroken(TEMP, RATE, CLOCK))
    exporter.readings(2, always=unbroken(TEMP, RATE, CLOCK))
    [complaint] = exporter.lines("ERROR")
    assert f"nearest valid name is {TEMP}" in complaint

    replace_file(path, csv(TEMP, RATE, CLOCK))
    exporter.process.send_signal(signal.SIGHUP)
    exporter.until(succeeded(1), always=unbroken(TEMP, RATE, CLOCK))
    assert [exporter.worker(gpu).pid for gpu in (0, 1)] == workers


def test_labels_change_in_one_step_even_if_a_gpu_is_slow(start, node, tmp_path):
    path = tmp_path / "counters.csv"
    path.write_text(csv(TEMP, DRIVER))
    exporter = start("--simulate", node, "-f", path, "-c", 600_000, "--read-timeout", 60_000)
    exporter.settled()

    def described(page):
        return [labels.keys() & {DRIVER, MEM_CLOCK} for labels, _ in page.select(TEMP)]

    old, new = [{DRIVER}] * 2, [{MEM_CLOCK}] * 2
    slow = exporter.worker(1)
    slow.suspend()
    stamp = "nvml_gpu_last_success_timestamp_seconds"
    before = exporter.scrape().value(stamp, gpu=0)
    path.write_text(csv(TEMP, MEM_CLOCK))
    exporter.process.send_signal(signal.SIGHUP)
    exporter.until(lambda p: p.value(stamp, gpu=0) > before, always=lambda p: described(p) == old)
    slow.resume()
    exporter.until(lambda p: described(p) == new, always=lambda p: described(p) in (old, new))


def test_sighup_is_harmless_while_it_starts_and_stops(node, tmp_path):
    exporter = Exporter(tmp_path / "log", ["--simulate", node, "-a", "127.0.0.1:0"])
    process = exporter.process

    def ignoring():
        with open(f"/proc/{process.pid}/status") as file:
            masks = dict(line.split(":\t") for line in file if line.startswith("Sig"))
        return (int(masks["SigIgn"], 16) | int(masks["SigCgt"], 16)) & 1 << signal.SIGHUP - 1

    def after_a_hangup(condition):
        process.send_signal(signal.SIGHUP)
        return condition()

    try:
        wait_for(ignoring)  # until then, it is the interpreter that is starting
        wait_for(lambda: after_a_hangup(lambda: process.poll() or exporter.lines("Loaded")))
        process.terminate()
        wait_for(lambda: after_a_hangup(lambda: process.poll() is not None))
        assert process.returncode == 0, exporter.log
    finally:
        exporter.stop()


def test_counters_from_a_pipe_are_read_once(start, node):
    with subprocess.Popen(["printf", csv(TEMP)], stdout=subprocess.PIPE) as writer:
        pipe = writer.stdout.fileno()
        exporter = start("--simulate", node, "-f", f"/dev/fd/{pipe}", pass_fds=[pipe])
    exporter.process.send_signal(signal.SIGHUP)
    exporter.await_line("Nothing to reload")
    exporter.until(serves(TEMP), always=succeeded(1))


def api_up(value):
    return lambda page: page.value("nvml_exporter_source_up", source="kubernetes_api") == value


def follow(start, node, api, *args):
    return start("--simulate", node, "-m", f"{NAMESPACE}:{NAME}", *args, env=api.environment)


def test_a_configmap_is_watched_through_thick_and_thin(start, node, api, tmp_path):
    api.put(metrics=csv(TEMP))
    exporter = follow(start, node, api, "-f", tmp_path / "absent.csv")
    page = exporter.until(serves(TEMP), always=lambda p: POWER not in p and succeeded(1)(p))
    assert api_up(1)(page)
    wait_for(lambda: exporter.get("/ready").status == 200)
    whole = unbroken(TEMP)

    wait_for(lambda: api.watches)
    api.put(metrics=csv(TEMP, POWER))
    exporter.until(serves(TEMP, POWER), always=whole)

    api.expire_watches()
    api.put(metrics=csv(TEMP, CLOCK))
    exporter.until(serves(TEMP, CLOCK), always=lambda page: whole(page) and api_up(1)(page))

    wait_for(lambda: api.watches)
    for spoil, cause in (
        (lambda: api.put(other="x"), "has no key 'metrics'"),
        (lambda: api.put(metrics="nonsense"), "has no usable row"),
        (api.delete, "does not exist"),
    ):
        spoil()
        exporter.await_line("ERROR", cause)
        assert exporter.until(succeeded(0), always=serves(TEMP, CLOCK))

    api.down = True
    api.drop_watches()
    exporter.until(api_up(0), always=serves(TEMP, CLOCK))
    api.put(metrics=csv(TEMP))
    api.down = False
    page = exporter.until(serves(TEMP), always=whole)
    assert (api_up(1)(page), page.value(SUCCESS)) == (True, 1)
    assert len(exporter.lines("kubernetes_api is down")) == 1
    assert len(exporter.lines("ERROR")) == 3

    exporter.process.terminate()
    assert exporter.process.wait() == 0


def test_the_file_stands_in_until_the_configmap_may_be_read(start, node, api, counters):
    api.verbs = set()
    api.put(metrics=csv(TEMP))
    exporter = follow(start, node, api, "-f", counters(POWER))
    page = exporter.until(serves(POWER))
    assert (api_up(0)(page), page.value(SUCCESS)) == (True, 0)
    assert exporter.lines("kubernetes_api is down", "403 cannot get configmaps")

    api.verbs = {"get"}
    page = exporter.until(serves(TEMP))
    assert (api_up(1)(page), page.value(SUCCESS)) == (True, 1)
    exporter.await_line("Not allowed to watch")
    api.put(metrics=csv(CLOCK))
    exporter.process.send_signal(signal.SIGHUP)
    exporter.until(serves(CLOCK), always=api_up(1))
