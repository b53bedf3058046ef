"""Grace CPUs, from a tree of files in the kernel's layout and from a simulated node."""

import os

import pytest

from exporter.fields.catalog import BY_NAME
from exporter.host.file_tree import MountedTree
from exporter.host.grace import GraceReader
from exporter.model.parts import Part
from exporter.model.sources import ERROR, IMPLAUSIBLE, PENDING, UNSUPPORTED
from tests.harness import replace_file, run

TOTAL, USER, NICE, SYS, IRQ = (
    f"DCGM_FI_DEV_CPU_UTIL_{kind}" for kind in ("TOTAL", "USER", "NICE", "SYS", "IRQ")
)
TEMP, CLOCK = "DCGM_FI_DEV_CPU_TEMP_CURRENT", "DCGM_FI_DEV_CPU_CLOCK_CURRENT"
POWER, MODEL = "DCGM_FI_DEV_CPU_POWER_UTIL_CURRENT", "DCGM_FI_DEV_CPU_MODEL"
WARNING = "DCGM_FI_DEV_CPU_TEMP_WARNING"
OF_SOCKET_0 = {
    TEMP: 43.9,
    WARNING: 95,
    "DCGM_FI_DEV_CPU_TEMP_CRITICAL": 104.5,
    POWER: 61.25,
    "DCGM_FI_DEV_CPU_POWER_LIMIT": 300,
    "DCGM_FI_DEV_SYSIO_POWER_UTIL_CURRENT": 4,
    "DCGM_FI_DEV_MODULE_POWER_UTIL_CURRENT": 700,
}
NODES, ZONE = "devices/system/node", "class/thermal/thermal_zone11"
PACKAGE = "devices/system/cpu/cpu{}/topology/physical_package_id"
# user, nice, system, idle, iowait, irq, softirq, steal, guest, guest_nice
BUSY, IDLE = (40, 10, 20, 15, 5, 4, 3, 3, 30, 5), (0, 0, 0, 100, 0, 0, 0, 0, 0, 0)


class GraceHost:
    """Two sockets with a busy and an idle core each, and a GPU's memory as a third NUMA node."""

    def __init__(self, root):
        self.sysfs, self.procfs = root / "sys", root / "proc"
        self.flags = ("--sysfs", self.sysfs, "--procfs", self.procfs)
        self.procfs.mkdir()
        self.ticks = {core: [1000] * 10 for core in range(4)}
        self.tick()
        self.write("devices/soc0/soc_id", "jep106:036b:0241")
        self.write(f"{NODES}/has_cpu", "0-1")
        for node, cores in enumerate(("0-1", "2,3", "")):
            self.write(f"{NODES}/node{node}/cpulist", cores)
        for core in range(4):
            self.write(f"devices/system/cpu/cpu{core}/cpufreq/scaling_cur_freq", 3_000_000 + core)
            self.write(PACKAGE.format(core), (36, 5220)[core // 2])
        zones = {2: ("Skt1 TJMax", 51000), 3: ("Skt0 CPU0", 40000), 11: ("Skt0 TJMax", 43900)}
        for n, (name, temp) in zones.items():
            zone = self._device(f"class/thermal/thermal_zone{n}", f"LNXTHERM:{n:02x}")
            self.write(f"{zone}/device/description", f"Thermal Zone {name}")
            self.write(f"{zone}/temp", temp)
            for trip, (kind, limit) in enumerate({"critical": 104500, "passive": 95000}.items()):
                self.write(f"{zone}/trip_point_{trip}_type", kind)
                self.write(f"{zone}/trip_point_{trip}_temp", limit)
        rails = {"Module": 700_000_000, "Grace": 90_000_000, "CPU": 61_250_000, "SysIO": 4_000_000}
        for n, (rail, microwatts) in enumerate(rails.items()):
            meter = self._device(f"class/hwmon/hwmon{n}", f"ACPI000D:{n:02x}")
            self.write(f"{meter}/device/power1_oem_info", f"{rail} Power Socket 0")
            self.write(f"{meter}/device/power1_average", microwatts)
            self.write(f"{meter}/device/power1_cap", 300_000_000 if rail == "Grace" else 1)

    def _device(self, entry, name):
        """An entry of a class is a link, and so is its `device`."""
        real, device = self.sysfs / "devices/virtual" / entry, self.sysfs / "devices/acpi" / name
        for directory in (real, device, (self.sysfs / entry).parent):
            directory.mkdir(parents=True, exist_ok=True)
        (self.sysfs / entry).symlink_to(real)
        (real / "device").symlink_to(device)
        return entry

    def write(self, path, content):
        (self.sysfs / path).parent.mkdir(parents=True, exist_ok=True)
        replace_file(self.sysfs / path, f"{content}\n")

    def tick(self):
        lines = ["cpu  1 2 3 4 5 6 7 8 9 10"]
        for core, counts in self.ticks.items():
            counts[:] = map(sum, zip(counts, IDLE if core % 2 else BUSY, strict=True))
            lines.append(f"cpu{core} {' '.join(map(str, counts))}")
        replace_file(self.procfs / "stat", "\n".join([*lines, "intr 5 0 0", "ctxt 77", ""]))
        return True


@pytest.fixture
def host(tmp_path):
    return GraceHost(tmp_path)


@pytest.fixture
def serve(start, host, c_library):
    return lambda *args: start(*host.flags, *args, env=c_library.build().env(gpus=1))


@pytest.fixture
def read(host):
    """Takes a reading, and returns one field's value for each part."""
    reader = GraceReader(MountedTree(host.sysfs), MountedTree(host.procfs), shortest_window=0)

    def read(name):
        field = BY_NAME[name]
        reading = reader.read({field.source}, lambda _: True)
        found = {part: each.get(field.source) for part, each in reading.answers.items()}
        return reading.lack or {p: field.value(a) for p, a in found.items() if a is not None}

    return read


def by_part(page, name):
    return {(s["cpu"], s.get("cpucore")): value for s, value in page.select(name)}


def reasons(page):
    found = page.select("nvml_node_field_unavailable")
    return {(s.get("cpu"), s["field"]): s["reason"] for s, _ in found}


def test_every_field_is_served_without_waiting_a_whole_interval(serve, host, counters):
    rows = counters(TOTAL, USER, NICE, SYS, IRQ, CLOCK, *OF_SOCKET_0, f"{MODEL}, label")
    exporter = serve("-f", rows, "-c", 3_600_000, "-n", "-p", "")
    page = exporter.until(lambda page: host.tick() and TOTAL in page)

    assert {name: page.value(name, cpu=0) for name in OF_SOCKET_0} == OF_SOCKET_0
    assert page.value(TEMP, cpu=1) == 51
    assert page.labels(TEMP, cpu=1) == {"cpu": "1", MODEL: "Grace"}
    assert page.labels(CLOCK, cpucore=2) == {"cpucore": "2", "cpu": "1"}
    assert by_part(page, CLOCK) == {(str(n // 2), str(n)): 3_000_000 + n for n in range(4)}
    for name, busy in {TOTAL: 0.85, USER: 0.4, NICE: 0.1, SYS: 0.2, IRQ: 0.04}.items():
        cores = {(str(n // 2), str(n)): 0 if n % 2 else busy for n in range(4)}
        assert by_part(page, name) == {("0", None): busy / 2, ("1", None): busy / 2, **cores}
    assert reasons(page) == {("1", n): "not_supported" for n in OF_SOCKET_0 if "POWER" in n}
    assert "nvml_exporter_counter_skipped" not in page


def test_only_files_in_use_are_read_and_one_that_blocks_costs_no_gpu(serve, host, counters):
    blocking = host.sysfs / ZONE / "temp"
    blocking.unlink()
    os.mkfifo(blocking)
    gpu_row = "DCGM_FI_DEV_GPU_TEMP"
    exporter = serve("-f", counters(gpu_row, POWER), "--read-timeout", 1500)
    exporter.until(lambda page: page.value(POWER) == 61.25)

    counters(gpu_row, POWER, TEMP)
    stale = {(None, POWER): "stale", (None, TEMP): "stale"}
    page = exporter.until(lambda page: reasons(page) == stale and gpu_row in page)
    assert POWER not in page

    with blocking.open("w"):
        host.write(f"{ZONE}/temp", 60000)
    exporter.until(lambda page: page.value(TEMP, cpu=0) == 60 and POWER in page)


def test_cpus_without_their_cores_say_why_they_have_no_load(serve, host, counters):
    (host.procfs / "stat").unlink()
    page = serve("-f", counters(TOTAL, TEMP), "-p", "g:1").until(lambda page: TEMP in page)
    assert by_part(page, TEMP) == {("1", None): 51}
    assert reasons(page) == {("1", TOTAL): "not_supported"}


def test_another_cpu_has_its_rows_skipped(serve, host, counters):
    host.write("devices/soc0/soc_id", "jep106:0a16:0004")
    exporter = serve("-f", counters(TEMP))
    page = exporter.until(lambda page: "nvml_exporter_counter_skipped" in page)
    assert page.value("nvml_exporter_counter_skipped", field=TEMP, reason="not_in_nvml") == 1
    assert (TEMP in page, reasons(page)) == (False, {})


def test_a_simulated_node_has_its_own_cpus_or_none(start, host, node, counters):
    rows = counters(TOTAL, CLOCK, *OF_SOCKET_0)
    exporter = start("--simulate", "gb200", "-f", rows, "-p", "g+i:71-72")
    page = exporter.until(lambda page: TOTAL in page)
    parts = [("0", None), ("0", "71"), ("1", None), ("1", "72")]
    assert by_part(page, TOTAL) == dict.fromkeys(parts, 0.25)
    assert reasons(page) == {}

    exporter = start("--simulate", node, "-f", rows, *host.flags)
    exporter.until(lambda page: page.select("nvml_exporter_counter_skipped", field=TEMP))


def test_a_wrong_selection_is_named():
    result = run("config", "validate", "--simulate", "gb200", "-p", "g:3-1")
    assert "Ignoring -p 'g:3-1': the range '3-1' runs backwards" in result.stderr


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        *((text, ERROR) for text in ("", "<unknown>", "4 4", "nan", "1_0", "9" * 5000)),
        ("-274000", IMPLAUSIBLE),
        ("-5000", -5),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_garbled_sensor_costs_only_its_own_value(host, read, content, expected):
    host.write(f"{ZONE}/temp", content)
    assert read(TEMP) == {Part(0): expected, Part(1): 51}


def test_a_cpu_has_the_sensors_of_its_own_socket_or_none(host, read):
    host.write(PACKAGE.format(0), 9000)
    assert read(TEMP) == {Part(0): 51, Part(1): 43.9}
    host.write(PACKAGE.format(0), "?")
    assert read(TEMP) == {Part(0): ERROR, Part(1): ERROR}


def test_a_zone_without_the_trip_point_has_no_limit(host, read):
    host.write(f"{ZONE}/trip_point_1_type", "hot")
    assert read(WARNING) == {Part(0): UNSUPPORTED, Part(1): 95}


@pytest.mark.parametrize("file", ["has_cpu", "node1/cpulist"])
@pytest.mark.parametrize("content", ["0-", "3-1", "0-99999999999", "all"])
def test_a_garbled_list_is_an_error(host, read, file, content):
    host.write(f"{NODES}/{file}", content)
    assert read(CLOCK) == ERROR


def test_a_core_that_goes_offline_leaves_the_mean_and_starts_afresh(host, read):
    assert set(read(USER).values()) == {PENDING}
    offline = host.ticks.pop(1)
    host.write(f"{NODES}/node0/cpulist", "0")
    host.tick()
    found = read(USER)
    assert (found[Part(0)], Part(0, 1) in found) == (0.4, False)

    host.ticks[1] = offline
    host.write(f"{NODES}/node0/cpulist", "0-1")
    for expected in ((0.4, PENDING), (0.2, 0)):
        host.tick()
        found = read(USER)
        assert (found[Part(0)], found[Part(0, 1)]) == expected


def test_no_share_spans_a_counter_that_went_back_except_iowait(host, read):
    read(TOTAL)
    host.ticks[0][0] -= 500
    host.ticks[1][4] -= 2
    for expected in ((PENDING, 0), (0.85, 0)):
        host.tick()
        found = read(TOTAL)
        assert (found[Part(0, 0)], found[Part(0, 1)]) == expected
    assert set(read(TOTAL).values()) == {PENDING}  # no time has passed
    (host.procfs / "stat").write_text("cpu0 1 2 x\ncpu1 1 2 3\n")
    assert set(read(TOTAL).values()) == {ERROR}
