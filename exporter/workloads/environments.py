"""Read processes' environments without being held up by one that is wedged on a sick GPU."""

import threading
from concurrent.futures import Future

from exporter.host.procfs import Procfs
from exporter.workloads.clues import VARIABLES

_PATIENCE_SECONDS = 0.25
_MOST_STUCK = 16


class Environments:
    def __init__(self, procfs: Procfs) -> None:
        self._procfs = procfs
        self._slow: dict[tuple[int, int], Future[dict[str, str]]] = {}

    def read(self, pid: int, started: int) -> dict[str, str]:
        """Raises TimeoutError, and waits only the first time for a read that does not end."""
        key = pid, started
        reading, patience = self._slow.pop(key, None), 0.0
        self._slow = {other: read for other, read in self._slow.items() if not read.done()}
        if reading is None:
            if len(self._slow) >= _MOST_STUCK:
                raise TimeoutError
            reading, patience = Future(), _PATIENCE_SECONDS
            threading.Thread(target=self._fill, args=(reading, pid), daemon=True).start()
        try:
            return reading.result(patience)
        except TimeoutError:
            self._slow[key] = reading
            raise

    def _fill(self, reading: Future[dict[str, str]], pid: int) -> None:
        reading.set_result(self._procfs.variables(pid, VARIABLES))
