"""The status page, in the Chromium on PATH."""

import os
import re
import shutil
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from exporter.simulator.node import made_up_uuid
from tests.harness import PATIENCE, fetch
from tests.kubelet import pod
from tests.test_blame import recovering_within
from tests.test_status import report, slurm, states

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
MODEL = "<img src=x onerror=alert(1)>"
POD = '"><script>alert(2)</script>' + "w" * 200
PREFIX = "/nodes/a/proxy"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    assert path, "these tests need: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path,
            args=[*QUIET, "--disable-quic", "--no-proxy-server"],
            chromium_sandbox=os.geteuid() != 0,
        )


@pytest.fixture
def visit(browser):
    """Opens pages, none of which may throw or ask for anything outside its own address."""
    pages, wrong = [], []

    def visit(url, **options):
        pages.append(page := browser.new_page(**options))
        page.complaints = []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: wrong.append(error))
        page.on("dialog", lambda dialog: (wrong.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda sent: sent.url.startswith(f"{url}/") or wrong.append(sent.url))
        page.goto(f"{url}/")
        return page

    yield visit
    for page in pages:
        page.close()
    assert wrong == []


@pytest.fixture
def proxy():
    """Serves `proxy.target` under a prefix."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = fetch(server.target + self.path.removeprefix(PREFIX))
            self.send_response_only(answer.status if self.path.startswith(PREFIX) else 404)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}{PREFIX}"
        yield server
        server.shutdown()


def test_a_fault_arrives_and_clears_while_the_page_is_open(start, node, visit):
    exporter = start("--simulate", node)
    page = visit(exporter.url)
    headline, sick = page.locator(".glance h2"), page.locator("article").nth(1)
    power = sick.locator(".power_watts")
    expect(headline).to_contain_text("All 2 GPUs are healthy")
    expect(page.get_by_text("Simulated node")).to_be_visible()
    expect(power.locator(".line")).to_have_attribute("d", re.compile("(L.*){3}"))
    sick.locator("summary").click()

    node.suffer({"kind": "err", "gpu": 1})
    expect(headline).to_contain_text("1 of 2 GPUs needs attention")
    expect(page.locator(".task code")).to_have_text(
        ["nvml-exporter release", "nvidia-smi -r -i 00000000:1B:00.0", "nvml-exporter resume"]
    )
    expect(sick.locator("header .badge")).to_have_text(re.compile(r"✕ degraded for \d+ s"))
    expect(sick.locator(".action")).to_have_text("Reset the GPU")
    expect(power).to_contain_text("no value")
    expect(sick.locator(".memory_used_bytes")).to_contain_text("of 79.6 GiB")
    expect(page.locator("article header .badge").first).to_have_text("✓ healthy")
    expect(page.locator(".events li").first).to_contain_text("GPU 1 is degraded")
    expect(sick.get_by_text("✕ reachable")).to_be_visible()  # a refresh has not closed it

    report(exporter, lambda known: None in known["gpus"][1]["chart"]["power_watts"])
    node.recover()
    expect(page).to_have_title("✓ node-a: All 2 GPUs are healthy")
    expect(power.locator(".line")).to_have_count(2)
    drawn = "".join(line.get_attribute("d") for line in power.locator(".line").all())
    assert len(set(re.findall(r",([\d.]+)", drawn))) == 1  # a steady load, with no dip to zero
    assert page.complaints == []


def test_a_node_without_a_driver_says_how_to_get_one(start, node, visit):
    node.suffer({"kind": "version_mismatch"})
    page = visit(start("--simulate", node).url)
    headline = page.locator(".glance h2")
    expect(headline).to_contain_text("The driver cannot be reached: version mismatch")
    expect(page.locator(".task").first).to_contain_text("Reload the module")
    node.recover()
    expect(headline).to_contain_text("All 2 GPUs are healthy")
    assert page.complaints == []


def test_hostile_names_stay_text_on_a_phone_behind_a_proxy(start, node, kubelet, proxy, visit):
    node.change_gpu(0, answers={"Name": MODEL})
    node.change_gpu(1, mig=[{"instance": 2, "slices": 3, "memory_mib": 40448, "used_mib": 1024}])
    kubelet.pods = [pod(POD, made_up_uuid("00000000:1A:00.0"))]
    kubelet.start()
    flags = "-k", "--pod-resources-kubelet-socket", kubelet.path
    proxy.target = start("--simulate", node, *flags, env={"NODE_NAME": MODEL}).url

    for scheme, is_dark in {"light": False, "dark": True}.items():
        page = visit(proxy.url, color_scheme=scheme, viewport={"width": 360, "height": 740})
        expect(page.locator("h1")).to_have_text(MODEL)
        expect(page.locator(".identity").first).to_contain_text(MODEL)
        expect(page.locator(".owners b")).to_have_text(f"ml/{POD}")
        expect(page.locator(".instance")).to_contain_text("1.0 of 39.5 GiB")
        assert page.locator("body img, body script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        for part, bright in {"backgroundColor": not is_dark, "color": is_dark}.items():
            colour = page.evaluate(f"getComputedStyle(document.body).{part}")
            assert {int(channel) > 128 for channel in re.findall(r"\d+", colour)} == {bright}
        assert page.complaints == []

    plain = visit(proxy.url, java_script_enabled=False)
    plain.get_by_role("link", name="health").click()
    expect(plain.locator("body")).to_have_text("OK")


@pytest.fixture
def show(visit):
    """Opens the page on a report that the test has changed, as if time had passed."""

    def show(exporter, known, **options):
        page = visit(exporter.url, **options)
        page.route("**/api/v1/gpus", lambda route: route.fulfill(json=known))
        page.reload()
        return page

    return show


def test_who_holds_each_gpu_and_who_wastes_it(start, node, show):
    node.change(gpus=[{"card": "h100", "bus_id": f"0000:1{x}:00.0"} for x in "abcdef"])
    node.change_gpu(5, mig=[{"instance": n, "slices": 3, "memory_mib": 40448} for n in (1, 2)])
    exporter = start("--simulate", node)
    known = report(exporter, lambda n: states(n) == ["ok"] * 6 and not n["unknown"])
    pausing, idle, stalled, listed, _, split = known["gpus"]
    job = {"scheduler": "slurm", "workload": "4711", "user": "u1001", "team": "vision"}
    use = {"memory_used_bytes": 2**33, "sm_utilization_ratio": 0, "idle": True}
    web = {"scheduler": "kubernetes", "namespace": "ml", "workload": "web-1"}
    pausing["owners"] = [web | {"job_kind": "Deployment", "job_name": "web", "idle_seconds": 4}]
    idle["owners"] = [job | use | {"idle_seconds": 3 * 3600}]
    stalled["owners"] = [job | {"workload": "4712", "stalled_seconds": 600}]
    listed["hpc_jobs"] = [{"id": "9911", "instance": None}]
    split["owners"] = [web | {"instance": 2}]
    split["instances"][0]["utilization_ratio"] = 0
    split["instances"][1] |= {"utilization_ratio": 0.3, "memory_used_bytes": 2**30}
    xid = {"code": 31, "name": "", "severity": "warning", "count": 1, "time": time.time()}
    split["xids"] = [xid | {"instance": 2, "jobs_own": True}]
    pausing["readings"] |= {"memory_used_bytes": None, "memory_total_bytes": None}
    listed["last_success"] = time.time() - 630

    page = show(exporter, known)
    expect(page.locator(".glance h2")).to_have_text("▲All 6 GPUs are healthy, but 1 job is stalled")
    expect(page.locator(".spells li")).to_contain_text(
        ["stalled for 10 minSlurm job 4712on GPU 2", "idle for 3 hSlurm job 4711on GPU 1"]
    )
    expect(page.locator("article > .owners li")).to_have_text(
        [
            "ml/web-1kubernetes · Deployment web",
            "Slurm job 4711• idle for 3 hteam vision · u1001 · 8.0 GiB · 0% SM",
            "Slurm job 4712▲ stalled for 10 minteam vision · u1001",
            "Job 9911",
            "In use, owner unknown",
        ]
    )
    free, held = page.locator(".instance").all()
    expect(held).to_have_text(re.compile("MIG 2.*30% use · 1.0 of 39.5 GiB.*ml/web-1.*Xid 31"))
    expect(held.locator(".badge.info")).to_contain_text("Xid 31")
    unread = page.locator("figure.memory_used_bytes title").first
    expect(unread).to_have_text("Memory, from 0 to 79.6 GiB")
    expect(free).not_to_contain_text(re.compile("Xid|web|owner"))
    expect(page.locator("article").last).not_to_contain_text("no value")
    expect(page.locator(".glance dl")).to_contain_text("Readings10 min old")

    node.change_gpu(4, answers={"EnforcedPowerLimit": 300_000})
    exporter = start("--simulate", node)  # which finds a limit that is low from the start at once
    page = show(exporter, report(exporter, lambda n: n["findings"]))
    expect(page.locator("article.warn header")).to_have_text("GPU 4▲ slow")
    expect(page.locator(".task")).to_contain_text(re.compile("300 W.*00000000:1E:00.0 -pl WATTS"))


def test_a_long_hang_has_one_instruction_and_yesterday_is_readable_on_a_phone(start, node, show):
    node.change_gpu(0, processes=[{"pid": 10, "memory_mib": 9000, "owner": slurm("`777`")}])
    flags = "--workloads", "--read-timeout", 1000, "--owner-hold", "500ms"
    exporter = start("--simulate", node, *flags, command=recovering_within(3))
    report(exporter, lambda n: states(n) == ["ok", "ok"] and n["gpus"][0]["owners"])
    node.suffer({"kind": "block"})
    known = report(exporter, lambda n: any(each["steps"] for each in n["findings"]))
    known["driver"]["error"]["since"] = known["gpus"][0]["state_since"] = time.time() - 630
    known["started"] = time.time() - 3.5 * 86400
    for event in known["events"]:
        event["time"] -= 86400

    page = show(exporter, known, viewport={"width": 320, "height": 640}, timezone_id="Asia/Tokyo")
    expect(page.locator(".glance h2")).to_contain_text("The driver has been hung for 10 min")
    expect(page.locator(".task .action")).to_have_text(["Reboot the node"])
    expect(page.locator(".task .whose")).to_have_text("Was running Slurm job `777`")
    expect(page.locator("main")).not_to_contain_text(re.compile("3 minutes|UTC"))
    expect(page.locator(".stateless")).to_contain_text("has no state directory")
    expect(page.locator(".glance dl")).to_contain_text("590.48.01 when last read")
    held = page.locator("article").first
    expect(held.locator("header .badge")).to_have_text("✕ hung for 10 min")
    expect(held.locator(".last")).to_have_text("Last held by Slurm job `777`")
    expect(held.locator(".history")).to_contain_text("driver hung, under Slurm job `777`")
    expect(page.locator(".events header")).to_contain_text("Times are in GMT+9")
    expect(page.locator("footer")).to_contain_text("3 days ago")
    assert page.locator(".events .what").first.bounding_box()["width"] > 220
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_missing_gpus_are_counted_and_a_release_shows_what_is_left(start, node, visit, tmp_path):
    page = visit(start("--simulate", "t4", "--expect-gpus", 4).url)
    expect(page.locator(".glance h2")).to_contain_text("2 of 4 GPUs are missing")
    expect(page.locator("article h3")).to_have_text(["GPU 0", "GPU 1", "2 unidentified GPUs"])
    expect(page.locator("main")).not_to_contain_text(re.compile("null|undefined|NaN"))

    exporter = start("--simulate", node, "--release-file", release := tmp_path / "release")
    exporter.settled()
    node.suffer({"kind": "xid", "gpu": 1, "xid": 119})
    report(exporter, lambda known: known["findings"])
    release.touch()
    report(exporter, lambda known: known["driver"]["error"])
    page = visit(exporter.url)
    expect(page.locator(".glance h2")).to_contain_text("released, and a reset is pending")
    expect(page.locator(".stateless")).to_contain_text("--release-file")
    expect(page.locator(".task code")).to_have_text(
        ["nvidia-smi -r -i 00000000:1B:00.0", "nvml-exporter resume"]
    )


def test_the_page_says_when_the_exporter_stops_answering(start, node, visit):
    exporter = start("--simulate", node)
    page = visit(exporter.url)
    alert = page.get_by_role("alert")
    expect(page.locator("article")).to_have_count(2)
    expect(alert).to_be_hidden()

    exporter.process.send_signal(signal.SIGSTOP)
    expect(alert).to_contain_text("may no longer be true")
    expect(page).to_have_title("? node-a: no answer")
    exporter.process.send_signal(signal.SIGCONT)
    expect(alert).to_be_hidden()
    exporter.stop()
    said = r"The exporter is not answering\. What follows is from [^()]* true\. Still trying\."
    expect(alert).to_have_text(re.compile(f"^{said}$"))
