"""The stand-in for DCGM's host engine, in a thread of the test or tool that needs one."""

import asyncio
import contextlib
import os
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from exporter.simulator.engine import StandInEngine
from exporter.simulator.live_node import LiveNode
from tools.harness import HarnessError
from tools.harness.nodes import NodeFile

_START_SECONDS = 20


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class EngineThread:
    """Serves a node's file on a free loopback port, or on the Unix socket at `path`.

    Its address and its record outlive a `stop`. As a context manager, it starts and stops.
    """

    def __init__(
        self,
        node: NodeFile | str,
        path: Path | None = None,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        self.epoch = time.monotonic()  # The node's times count from here.
        self._engine = StandInEngine(LiveNode(str(node), self.epoch), wall_clock)
        self._where: str | tuple[str, int] = (
            os.fspath(path) if path else ("127.0.0.1", _free_port())
        )
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()
        self.record = self._engine.record

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def address(self) -> str:
        """Return the address as `-r` takes it."""
        where = self._where
        return f"unix://{where}" if isinstance(where, str) else f"{where[0]}:{where[1]}"

    def start(self) -> Self:
        """Return once it listens, or has found that its node's file says `down`."""
        self._stopping.clear()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()
        deadline = time.monotonic() + _START_SECONDS
        while self.record.listening is None:
            if not self._thread.is_alive() or time.monotonic() > deadline:
                raise HarnessError(f"the stand-in engine did not start on {self.address}")
            time.sleep(0.005)
        return self

    def stop(self) -> None:
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def connect(self) -> socket.socket:
        client = socket.socket(socket.AF_UNIX if isinstance(self._where, str) else socket.AF_INET)
        client.settimeout(_START_SECONDS)
        try:
            client.connect(self._where)
        except OSError:
            client.close()
            raise
        return client

    async def _run(self) -> None:
        serving = asyncio.create_task(self._engine.run(self._where))
        while not (self._stopping.is_set() or serving.done()):
            await asyncio.wait([serving], timeout=0.05)
        serving.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await serving
