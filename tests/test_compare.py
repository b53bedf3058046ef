"""`compare`, between a real exporter and a server that writes as dcgm-exporter does."""

import http.server
import socket
import threading

import pytest
import trustme

from exporter.compare import report
from exporter.compare.differences import Comparison
from exporter.compare.pages import parse
from exporter.compare.values import Span, Tolerance, agree
from tests.harness import Node, assert_one_line_error, run
from tests.web import ask, basic, client, hashed, trusting, write_config, write_identity

TEMP, REPLAYS = "DCGM_FI_DEV_GPU_TEMP", "DCGM_FI_DEV_PCIE_REPLAY_COUNTER"
FAN, SWITCH = "DCGM_FI_DEV_FAN_SPEED", "DCGM_FI_DEV_NO_SUCH_FIELD"


@pytest.fixture
def dcgm():
    """Serves its `pages` in turn, and the last one from then on."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            page = server.pages.pop(0) if len(server.pages) > 1 else server.pages[0]
            self.send_response(200 if self.path == "/metrics" else 404)
            self.end_headers()
            self.wfile.write(page.encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def family(gpus, name, value, kind="gauge", **changed):
    lines = [f"# HELP {name} Some text.", f"# TYPE {name} {kind}"]
    for gpu in gpus:
        names = ("gpu", "UUID", "pci_bus_id", "device", "modelName", "Hostname")
        labels = {label: gpu[label] for label in names} | {"pod": ""} | changed
        text = ",".join(f'{label}="{content}"' for label, content in labels.items())
        lines.append(f"{name}{{{text}}} {value:f}")
    return "\n".join(lines) + "\n"


def differences(a, b):
    outcome = Comparison().add(parse(a), parse(b))
    return [(each.summary, each.example) for each in outcome.differences]


def test_against_a_real_exporter_with_eight_gpus(start, dcgm, tmp_path, counters):
    rows = counters(TEMP, f"{REPLAYS}, counter", FAN, SWITCH)
    exporter = start("--simulate", Node(tmp_path / "node.toml", gpus=8), "-f", rows, "-c", 5000)
    page = exporter.until(lambda page: len(page.by_gpu(TEMP)) == 8 and page.settled)
    gpus = [labels for labels, _ in page.select(TEMP)]
    replays = family(gpus, REPLAYS, 0, "counter")

    # A is behind at first, then jumps past B.
    dcgm.pages = [family(gpus, TEMP, degrees) + replays * 2 for degrees in (40, 70)]
    result = run("compare", dcgm.address, exporter.url)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    assert result.stdout.endswith(
        "labels: hostname\n\nB can stand in for A: all 16 series match.\n"
    )
    assert "nvml_gpu_up" in result.stdout

    dcgm.pages = [
        family(gpus[:3] + gpus[7:], TEMP, 80)
        + family(gpus[3:7], TEMP, 59, modelName="H100\x1b[2J", job="a")
        + family(gpus, REPLAYS, 0, "gauge", Hostname="other")
        + "".join(family(gpus, name, 0) for name in (FAN, "DCGM_FI_DEV_ENC_UTIL"))
        + "".join(family(gpus[:1], name, 1) for name in (SWITCH, "DCGM_EXP_OTHER", "go_threads"))
    ]
    flags = ("--wait=0", "--ignore=dcgm_exp_*", "--ignore-label=Hostname")
    result = run("compare", dcgm.address, exporter.url, *flags)
    assert (result.returncode, result.stderr) == (1, "")
    skipped = page.labels("nvml_exporter_counter_skipped")["reason"]
    assert result.stdout.partition("Only in B")[0].splitlines()[3:] == [
        "Missing from B:",
        "  B gives no reason",
        "    8 series on GPU 0-7, 0 in A: DCGM_FI_DEV_ENC_UTIL",
        "  B says the field is unavailable: not_supported",
        f"    8 series on GPU 0-7, 0 in A: {FAN}",
        f"  B skips the row of its counters file: {skipped}",
        f"    1 series on GPU 0: {SWITCH}",
        "",
        "Labels that differ:",
        "  job is absent from B (4 series on GPU 3-6)",
        f"    {TEMP}{{gpu=\"3\"}}: 'a' in A",
        "  modelName has another value (4 series on GPU 3-6)",
        f"    {TEMP}{{gpu=\"3\"}}: 'H100\\x1b[2J' in A, {gpus[0]['modelName']!r} in B",
        "",
        "Types that differ:",
        "  gauge in A, counter in B",
        f"    8 series on GPU 0-7: {REPLAYS}",
        "",
        "Values outside the tolerance:",
        f"  {TEMP} (4 series on GPU 0-2,7)",
        f'    {TEMP}{{gpu="0"}}: 80 in A, 59 in B',
        "",
    ]
    assert result.stdout.endswith("B cannot stand in for A: 33 of 33 series differ.\n")


def test_through_tls_and_a_password(start, dcgm, tmp_path):
    authority = trustme.CA()
    identity = authority.issue_cert("operator.example")
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.crt")
    identity.private_key_and_cert_chain_pem.write_to_path(cert := tmp_path / "client.pem")
    verify = {"client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": "ca.crt"}
    config = write_config(
        tmp_path,
        tls_server_config=write_identity(tmp_path, authority) | verify,
        basic_auth_users={"me": hashed("hunter2")},
    )
    exporter = start("--simulate", "t4", "--web-config-file", config)
    assert ask(client(exporter, trusting(authority, identity)), basic("me", "x")).status == 401
    url = exporter.url.replace("//", "//me:hunter2@")
    dcgm.pages = ["# TYPE nvml_driver_up gauge\nnvml_driver_up 1\n"]

    result = run("compare", dcgm.address, url, "--ca-file", ca, "--cert-file", cert)
    assert result.returncode == 0, result.stdout + result.stderr
    untrusted = run("compare", dcgm.address, url)
    assert_one_line_error(untrusted, "https://me:***@127.0.0.1", "CERTIFICATE_VERIFY_FAILED")
    assert "hunter2" not in result.stdout + untrusted.stderr


@pytest.mark.parametrize(
    ("page", "path", "cause"),
    [
        ("up 1\n<html>\n", "", "line 2 is not Prometheus text: '<html>'"),
        pytest.param(
            'up{a="' + '\\"' * 500_000 + '"} 1\n', "", "over 100,000 characters", id="long"
        ),
        ("up 1\n", "/other", "404"),
        ("", "", "no series to compare"),
    ],
)
def test_an_unusable_page_is_a_one_line_error(dcgm, page, path, cause):
    dcgm.pages = [page]
    result = run("compare", dcgm.address + path, dcgm.address)
    assert_one_line_error(result, f"http://{dcgm.address}{path}", cause)


def test_a_silent_exporter_is_a_one_line_error():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run("compare", address, address, "--timeout=100ms")
    assert_one_line_error(result, address, "no answer within 0.1 s")


def test_series_are_matched_by_what_they_are_about():
    a = 'm{gpu="0",UUID="x"} 1\nm{gpu="1",UUID="y"} 2'
    renumbered = 'm{gpu="0",UUID="y"} 2'
    assert differences(a, renumbered) == [
        ("B gives no reason", ""),
        ("gpu has another value", "'1' in A, '0' in B"),
    ]
    assert differences('m{gpu="0",UUID="x"} 1', 'm{gpu="0"} 1') == [
        ("UUID is absent from B", "'x' in A")
    ]
    for label in ("GPU_I_ID", "nvlink", "pod"):
        one, two = (f'm{{gpu="0",{label}="{number}"}} {number}\n' for number in (1, 2))
        assert differences(one + two, two + one) == []
        assert differences(one + two, two) == [("B gives no reason", "")]


@pytest.mark.parametrize(
    ("b", "excuse", "may_settle"),
    [
        ('nvml_driver_error{reason="starting"} 1', "B cannot reach the driver: starting", True),
        ('nvml_gpu_state{gpu="0",state="lost"} 1', "B says the GPU's state is lost", False),
        ('nvml_gpu_state{gpu="1",state="lost"} 1', "B gives no reason", False),
        ('nvml_gpu_field_unavailable{gpu="0",field="m",reason="pending"} 1', "pending", True),
    ],
)
def test_b_explains_what_it_lacks(b, excuse, may_settle):
    outcome = Comparison().add(parse('m{gpu="0"} 1'), parse(b))
    assert list(report.lines(outcome))[1].endswith(excuse)
    assert outcome.may_settle == may_settle


@pytest.mark.parametrize(
    ("name", "a", "b", "flags", "expected"),
    [
        ("DCGM_FI_DEV_POWER_USAGE", (100, 100), (105, 105), [], True),
        ("DCGM_FI_DEV_POWER_USAGE", (100, 100), (106, 106), [], False),
        ("DCGM_FI_DEV_POWER_USAGE", (100, 400), (300, 700), ["0"], True),
        ("DCGM_FI_DEV_POWER_USAGE", (100, 100), (120, 120), ["1%", "*power*=20"], True),
        ("DCGM_FI_DEV_XID_ERRORS", (94, 94), (95, 95), [], False),
        ("DCGM_FI_DEV_GPU_UTIL", (0, 0), (3, 3), [], True),
        ("DCGM_FI_DEV_GPU_UTIL_RATIO", (0.1, 0.1), (0.9, 0.9), [], False),
        ("DCGM_FI_PROF_DRAM_ACTIVE", (0.15, 0.15), (0.2, 0.2), [], True),
        ("m", (float("nan"),) * 2, (1, 1), [], False),
        ("m", (float("inf"),) * 2, (1, 1), [], False),
        ("m", (float("nan"),) * 2, (float("nan"),) * 2, [], True),
    ],
)
def test_tolerances(name, a, b, flags, expected):
    tolerances = [Tolerance.parse(text) for text in flags]
    assert agree(name, Span(*a), Span(*b), tolerances) == expected
    assert agree(name, Span(*b), Span(*a), tolerances) == expected
