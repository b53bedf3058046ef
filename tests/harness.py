"""The exporter as a real process, and the simulated node that it reads."""

import contextlib
import os
import re
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import tomli_w

from tests.scrape import Scrape

ROOT = Path(__file__).parent.parent
COMMAND = [str(Path(sys.executable).with_name("nvml-exporter"))]
PATIENCE = 40  # seconds; only ever used up by a test that is failing

_NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(extra=None):
    # With bytecode, as an installed exporter has, or each start would compile it all.
    ours = ("DCGM_", "NVML_EXPORTER_", "KUBERNETES_", "KUBECONFIG", "PYTHONDONTWRITEBYTECODE")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return inherited | {"NODE_NAME": "node-a"} | {k: str(v) for k, v in (extra or {}).items()}


def run(*args, env=None, command=COMMAND, **options):
    """A command that ends by itself."""
    argv = [*command, *map(str, args)]
    return subprocess.run(
        argv, env=environment(env), capture_output=True, text=True, timeout=PATIENCE, **options
    )


def assert_one_line_error(result, *words):
    assert result.returncode == 1, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    for word in words:
        assert str(word) in result.stderr


def wait_for(condition, describe=lambda: ""):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain\n{describe()}"
        time.sleep(0.08)
    return result


def fetch(url, headers=None):
    """The response, whatever its status, with its body read into `.body`."""
    try:
        response = _NO_PROXY.open(urllib.request.Request(url, headers=headers or {}), timeout=20)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        response.body = response.read()
    return response


def replace_file(path, text):
    """In one step, so that the exporter never sees half of it."""
    draft = path.with_name(path.name + ".new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Node:
    """A simulated node's file, which a test changes while the exporter runs."""

    def __init__(self, path, gpus=2, card="h100", **settings):
        self.path = path
        cards = [{"card": card, "bus_id": f"0000:{0x1A + n:02x}:00.0"} for n in range(gpus)]
        self._content = {"format": 1, "driver": "590.48.01", "load": 1.0, "gpus": cards}
        self.change(**settings)

    def __str__(self):
        return str(self.path)

    def change(self, **settings):
        self._content |= settings
        replace_file(self.path, tomli_w.dumps(self._content))

    def change_gpu(self, gpu, **settings):
        """A setting of None is taken out."""
        changed = self._content["gpus"][gpu] | settings
        self._content["gpus"][gpu] = {k: v for k, v in changed.items() if v is not None}
        self.change()

    def suffer(self, *faults):
        self.change(faults=list(faults))

    def recover(self):
        self.suffer()


class Exporter:
    def __init__(self, log_path, args, env=None, command=COMMAND, **options):
        self._log_path = log_path
        self._last = None
        with log_path.open("w") as log:
            argv = [*command, *map(str, args)]
            self.process = subprocess.Popen(
                argv, env=environment(env), stdin=subprocess.DEVNULL, stderr=log, **options
            )

    def await_port(self):
        def listening():
            assert self.process.poll() is None, self.log
            return re.search(r"Listening on (https?://[^\s\"]+)", self.log)

        self.url = wait_for(listening, lambda: self.log)[1]
        self.url = re.sub(r"//(\[::\]|0\.0\.0\.0):", "//127.0.0.1:", self.url)

    @property
    def log(self):
        return self._log_path.read_text()

    def lines(self, *words):
        return [line for line in self.log.splitlines() if all(word in line for word in words)]

    def await_line(self, *words):
        return wait_for(lambda: self.lines(*words), lambda: self.log)[0]

    def get(self, path, headers=None):
        return fetch(self.url + path, headers)

    def scrape(self):
        response = self.get("/metrics")
        assert response.status == 200
        self._last = Scrape(response.body.decode())
        return self._last

    def until(self, condition, always=lambda page: True):
        """The first page that meets `condition`. Each one on the way must meet `always`."""

        def met():
            page = self.scrape()
            assert always(page), self._describe()
            return condition(page) and page

        return wait_for(met, self._describe)

    def settled(self):
        return self.until(lambda page: page.settled)

    def in_states(self, *states, always=lambda page: True):
        return self.until(lambda page: page.states == list(states), always)

    def readings(self, count, gpu=0, always=lambda page: True):
        """Wait until this GPU has answered so many more times."""
        stamps = set()

        def enough(page):
            stamps.add(page.value("nvml_gpu_last_success_timestamp_seconds", gpu=gpu))
            return len(stamps - {None}) > count

        return self.until(enough, always)

    def children(self, name="nvml-"):
        found = []
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                if child.name().startswith(name):
                    found.append(child)
        return found

    def worker(self, gpu):
        [worker] = wait_for(lambda: self.children(f"nvml-gpu{gpu}"))
        return worker

    def stop(self):
        """Its children die with it, which a test of its own shows."""
        self.process.kill()
        self.process.wait()

    def _describe(self):
        lines = self._last.text.splitlines() if self._last else []
        own = [line for line in lines if line.startswith(("nvml_gpu_state", "nvml_driver"))]
        return "\n".join([*own, self.log])
