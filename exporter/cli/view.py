"""From flags to how the series are to look."""

import os
import socket

from exporter.cli.flags import ServeFlags
from exporter.metrics.labels import Labeller


def labeller(flags: ServeFlags) -> Labeller:
    host = os.environ.get("NODE_NAME") or socket.gethostname()
    names = ("Hostname", "hostname") if flags.hostname_label == "both" else (flags.hostname_label,)
    return Labeller(() if flags.no_hostname else tuple((name, host) for name in names))
