"""The faults that are no return code: calls that block, spin, or take the process with them."""

import os
import resource
import signal
import time

from exporter.simulator.scene import Scene


def suffer(scene: Scene, gpu: int | None, *, stall: tuple[str, ...], crash: str) -> None:
    """Stay here while a `stall` fault lasts, and die of a `crash` one."""
    if scene.has(gpu, *stall):
        # Python would run its handler at once. Inside the real library it has to wait.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        while scene.has(gpu, *stall):
            if not scene.has(gpu, "spin"):
                time.sleep(0.02)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    for fault in scene.faults(gpu):
        if fault.kind == "slow" and gpu is not None:
            time.sleep(fault.seconds)
        if fault.kind == crash:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.Signals[fault.signal])
