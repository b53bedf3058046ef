"""The entry point. It imports next to nothing, to be safe from an early request to reload."""

import gc
import signal
from typing import NoReturn


def main() -> NoReturn:
    on_hangup = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from exporter.cli import root

    try:
        root.run(on_hangup)
    finally:
        gc.freeze()  # the last collection would take longer than all the rest of stopping
