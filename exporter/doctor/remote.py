"""Ask a running exporter for its verdicts, over HTTP or through its state directory."""

import base64
import http.client
import json
import os
import socket
import ssl
import threading
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from exporter.doctor import gpus, node
from exporter.doctor.report import Finding
from exporter.health.node import Unknown, why_unknown
from exporter.model.gpus import DriverError, DriverFault, Identity, State, Status
from exporter.model.readings import Reading, Vitals
from exporter.model.snapshot import EventCounts, GpuSnapshot, Snapshot
from exporter.model.sources import MEMORY, Answers
from exporter.model.verdicts import Action, Happening, JournalEntry, Level, Verdict
from exporter.state.directory import socket_address

ROUTE = "/api/v1/gpus"
_MOST_BYTES = 16 << 20


class NoAnswerError(Exception):
    """The exporter has not given its verdicts. The message is one line, with no secret in it."""


class Remote(NamedTuple):
    """Where an exporter is, and how to be let in."""

    where: str  # a URL, or the path of a state directory
    seconds: float
    tls: ssl.SSLContext | None = None
    server_name: str | None = None  # that its certificate must have, if not the URL's
    password: str | None = None  # in place of the URL's

    @property
    def authorization(self) -> str | None:
        """The header for the URL's user, if it has one."""
        url = urlsplit(self.where)
        if not url.username:
            return None
        secret = f"{unquote(url.username)}:{self.password or unquote(url.password or '')}"
        return f"Basic {base64.b64encode(os.fsencode(secret)).decode()}"


class Answered(NamedTuple):
    """What an exporter has said. Of its values, the snapshot has only the memory."""

    snapshot: Snapshot
    simulated: bool
    told: Unknown | None = None  # an earlier release does not say

    @property
    def unknown(self) -> Unknown | None:
        return self.told or why_unknown(self.snapshot)

    @property
    def findings(self) -> list[Finding]:
        seen = node.Observation(self.snapshot, False, {}, is_remote=True)
        return [*node.findings(seen), *gpus.findings(self.snapshot)]


def no_answer(error: NoAnswerError) -> Finding:
    fix = "Nothing is known of the GPUs. Check that the exporter runs, and how it is asked."
    return Finding("exporter", Level.FAIL, str(error), "no_answer", fix)


def ask(remote: Remote) -> Answered:
    """A thread does the asking, since a name's lookup or a dead mount has no time limit."""
    results: list[Answered | str] = []

    def work() -> None:
        try:
            body = (_get if "://" in remote.where else _read_socket)(remote)
            document = json.loads(body)
            told = (said := document.get("unknown")) and Unknown(said["reason"], said["message"])
            results.append(Answered(_snapshot(document), bool(document["simulated"]), told))
        except (OSError, http.client.HTTPException, NoAnswerError) as error:
            results.append(getattr(error, "strerror", None) or str(error))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            results.append("the reply is not that of an nvml-exporter")

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(remote.seconds)
    result = results[0] if results else f"it took over {remote.seconds:g} s"
    if isinstance(result, str):
        raise NoAnswerError(f"no answer from {_shown(remote.where)}: {result}")
    return result


def _shown(where: str) -> str:
    return where.rpartition("@")[2] if "://" in where else f"an exporter that uses {where}"


def _read_socket(remote: Remote) -> bytes:
    directory = os.open(Path(remote.where), os.O_PATH | os.O_DIRECTORY)
    try:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(socket_address(directory))
            return client.makefile("rb").read(_MOST_BYTES)
    finally:
        os.close(directory)


def _get(remote: Remote) -> bytes:
    """No proxy is used and no redirect followed, so the credentials go nowhere else."""
    url = urlsplit(remote.where)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    connection = http.client.HTTPConnection(host, port)
    connection.connect()
    if url.scheme == "https":
        tls = remote.tls or ssl.create_default_context()
        connection.sock = tls.wrap_socket(
            connection.sock, server_hostname=remote.server_name or host
        )
    headers = {"Authorization": basic} if (basic := remote.authorization) else {}
    base = url.path.rstrip("/").removesuffix("/metrics").removesuffix(ROUTE)
    connection.request("GET", base + ROUTE, headers=headers)
    with connection.getresponse() as response:
        if response.status != http.client.OK:
            raise NoAnswerError(f"status {response.status}")
        return response.read(_MOST_BYTES)


def _snapshot(document: dict[str, Any]) -> Snapshot:
    """The keys that an earlier release lacks are optional."""
    error, sources = document["driver"]["error"], document["sources"]
    fault = error and DriverFault(
        DriverError(error["reason"]), error["detail"], error.get("overdue", False)
    )
    listed = [_gpu(each, document["driver"]["version"]) for each in document["gpus"]]
    return Snapshot(
        fault=fault,
        gpus=tuple(gpu for gpu in listed if gpu.identity.number is not None),
        uncounted=tuple(gpu for gpu in listed if gpu.identity.number is None),
        counts=document["counts"],
        sources=sources,
        ready=document.get("ready", True),
        state_problem=None if sources.get("state", True) else "see the exporter's log",
        boot_id=document.get("boot_id"),
    )


def _gpu(gpu: dict[str, Any], driver_version: str | None) -> GpuSnapshot:
    values = gpu["readings"]
    memory = {part: values[f"memory_{part}_bytes"] for part in ("total", "used")}
    answers: Answers = {} if None in memory.values() else {MEMORY: memory}
    is_read = gpu["state"] == State.OK and "reachable" in gpu["checks"]
    return GpuSnapshot(
        identity=Identity(gpu["gpu"], gpu["pci_bus_id"], gpu["uuid"], gpu["model"]),
        status=Status(State(gpu["state"]), gpu["detail"]),
        past=EventCounts({}, {}, {}, {}),
        health={
            check: Verdict(
                Level[v["level"].upper()], v["reason"], v["message"], Action(v["action"])
            )
            for check, v in gpu["checks"].items()
        },
        waiting=tuple(gpu.get("waiting", ())),
        check_errors=gpu.get("check_errors", {}),
        slow=gpu.get("slow", False),
        reading=Reading(answers, 0.0, 0.0) if is_read else None,
        vitals=Vitals(driver_version),
        journal=tuple(
            JournalEntry(
                Happening(e["kind"]), e["time"], tuple(e["reasons"]), tuple(e["jobs"]), e["by"]
            )
            for e in reversed(gpu.get("history", ()))
        ),
        readings=gpu.get("readings_taken", 0),
    )
