import json
import re
import subprocess
import urllib.parse

import psutil
import pytest

from tests.e2e.builder import build_image
from tests.harness import ROOT, fetch, wait_for

SERVERS = ROOT / "build/servers/usr/bin"


class Prometheus:
    def __init__(self, directory, exporters, *flags, **settings):
        targets = [re.sub(r"^\w+://", "", exporter.url) for exporter in exporters]
        job = {"job_name": "gpu", "scrape_interval": "1s", "static_configs": [{"targets": targets}]}
        config = directory / "prometheus.yml"
        config.write_text(json.dumps({"scrape_configs": [job]} | settings))
        self.log = directory / "prometheus.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [
                    SERVERS / "prometheus",
                    f"--config.file={config}",
                    f"--storage.tsdb.path={directory / 'tsdb'}",
                    "--web.listen-address=127.0.0.1:0",
                    *flags,
                ],
                stderr=log,
            )

    def await_ready(self):
        def port():
            connections = psutil.Process(self.process.pid).net_connections()
            return next((c.laddr.port for c in connections if c.status == psutil.CONN_LISTEN), None)

        self.url = f"http://127.0.0.1:{wait_for(port, self.log.read_text)}"
        wait_for(lambda: fetch(f"{self.url}/-/ready").status == 200, self.log.read_text)

    def api(self, path, **parameters):
        response = fetch(f"{self.url}/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert response.status == 200, response.body
        return json.loads(response.body)["data"]

    def query(self, expression):
        """Each series as its labels and its value."""
        found = self.api("query", query=expression)["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]


@pytest.fixture
def prometheus(tmp_path):
    """Starts a real Prometheus that scrapes these exporters every second, or has `settings`."""
    started = []

    def start(*exporters, **settings):
        started.append(server := Prometheus(tmp_path, exporters, **settings))
        server.await_ready()
        return server

    yield start
    for server in started:
        server.process.kill()
        server.process.wait()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    """The Dockerfile's image, as an archive."""
    return build_image(tmp_path_factory.mktemp("image") / "image.tar")
