"""From a fault, through a real Prometheus and Alertmanager, to the text that an operator gets."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from tests.e2e.conftest import SERVERS
from tests.e2e.test_rules import impatient_rules
from tests.harness import Node, fetch, wait_for

JOB = {"scheduler": "slurm", "workload": "777", "user": "{{ .Labels }} <b>"}
ECC_ERRORS, ENERGY = "FI_DEV_ECC_DBE_VOL_TOTAL", "FI_DEV_TOTAL_ENERGY_CONSUMPTION"


@pytest.fixture
def webhook():
    """Its `alerts` has each alert of each notification, in order."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.alerts += json.loads(self.rfile.read(int(self.headers["Content-Length"])))[
                "alerts"
            ]
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.alerts = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def alertmanager(tmp_path, webhook):
    """The address of one that has no inhibition rules, and sends each alert by itself."""
    receiver = {
        "name": "us",
        "webhook_configs": [{"url": f"http://127.0.0.1:{webhook.server_port}"}],
    }
    route = {"receiver": "us", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    config, log = tmp_path / "alertmanager.yml", tmp_path / "alertmanager.log"
    config.write_text(json.dumps({"route": route, "receivers": [receiver]}))
    flags = [
        f"--config.file={config}",
        f"--storage.path={tmp_path / 'alertmanager'}",
        "--web.listen-address=127.0.0.1:0",
        "--cluster.listen-address=",
    ]
    # Debian's build has the place of its templates compiled in, so it gets a mount of its own.
    mount = 'mount --bind "$0" /usr/share && exec "$@"'
    own_share = ["unshare", "--mount", "sh", "-c", mount, SERVERS.parent / "share"]
    with log.open("w") as output:
        command = [*own_share, SERVERS / "prometheus-alertmanager", *flags]
        process = subprocess.Popen(command, stderr=output)
    try:
        [listener] = wait_for(psutil.Process(process.pid).net_connections, log.read_text)
        yield f"127.0.0.1:{listener.laddr.port}"
    finally:
        process.kill()
        process.wait()


def test_the_operator_gets_the_exporters_own_advice_once_for_each_fault(
    start, prometheus, alertmanager, webhook, tmp_path
):
    def received(status):
        return sorted(
            (alert["labels"]["gpu"], alert["labels"]["alertname"], alert["labels"]["severity"])
            for alert in webhook.alerts
            if alert["status"] == status
        )

    node = Node(tmp_path / "node.toml", gpus=7)
    node.change_gpu(1, held_by=[JOB])
    exporter = start("--simulate", node, "--workloads")
    exporter.until(lambda page: page.settled and "nvml_workload_info" in page)
    (tmp_path / "rules.yml").write_text(impatient_rules())
    server = prometheus(
        exporter,
        rule_files=["rules.yml"],
        alerting={"alertmanagers": [{"static_configs": [{"targets": [alertmanager]}]}]},
        **{"global": {"evaluation_interval": "1s"}},
    )
    wait_for(lambda: server.api("alertmanagers")["activeAlertmanagers"])
    wait_for(lambda: server.query("nvml_gpu_xids_by_severity_total"))

    xids = [
        {"kind": "xid", "gpu": gpu, "xid": xid} for gpu, xid in {0: 64, 1: 79, 3: 54, 5: 48}.items()
    ]
    node.suffer(*xids)
    exporter.until(lambda page: len(page.select("nvml_gpu_advice")) == len(xids))
    node.suffer(*xids, {"kind": "lost", "gpu": 1})
    for gpu in (2, 5):
        node.change_gpu(gpu, answers={ECC_ERRORS: 2})
    node.change_gpu(4, answers={"FI_DEV_REMAPPED_FAILURE": 1})
    names = ["CriticalXid", "Down", "Failed", "CriticalXid", "Failed", "CriticalXid"]
    pages = [(str(gpu), f"NvmlGpu{name}", "critical") for gpu, name in enumerate(names)]
    wait_for(lambda: received("firing") == pages, lambda: str(received("firing")))

    texts = {int(a["labels"]["gpu"]): a["annotations"]["description"] for a in webhook.alerts}
    findings = json.loads(fetch(f"{exporter.url}/api/v1/gpus").body)["findings"]
    assert len(findings) == len(pages)
    for each in findings:
        jobs = "".join(f" It was running {job}." for job in each["jobs"])
        assert (
            texts[each["gpu"]] == f"{each['pci_bus_id']}: {each['message']}.{jobs} {each['advice']}"
        )
    assert texts[0] == (
        "00000000:1A:00.0: Xid 64: Memory row or page repair failed. 1. Drain the node. "
        "2. Run `nvml-exporter report 00000000:1A:00.0` and `nvidia-bug-report.sh`. "
        "3. Send both to the hardware's vendor."
    )
    assert texts[1].startswith("00000000:1B:00.0: Xid 79: GPU dropped off the PCIe bus; it is lost")
    assert (
        "running Slurm job 777 of {{ .Labels }} <b>. 1. Drain the node. 2. Reboot it." in texts[1]
    )
    assert texts[2].startswith(
        "00000000:1C:00.0: it has had uncorrectable ECC errors since its last reset. "
        "1. Drain the node. 2. Run `nvml-exporter release`. "
        "3. Run `nvidia-smi -r -i 00000000:1C:00.0`"
    )
    assert "Xid 54" in texts[3]
    assert "reset" not in texts[3]

    for gpu in (2, 5):  # a reset
        node.change_gpu(gpu, answers={ENERGY: 5})
    wait_for(lambda: received("resolved") == [pages[2], pages[5]], lambda: exporter.log)
    assert received("firing") == pages
