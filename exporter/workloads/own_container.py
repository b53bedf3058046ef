"""Which of the kubelet's containers the exporter runs in, with no help from the API server."""

import re
import socket
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from exporter.model.workloads import Workload

# The kubelet keeps each container's termination message in a directory that has its name.
_TERMINATION_LOG = re.compile(rb"/containers/([a-z0-9-]+)/[0-9a-f]+ /dev/termination-log ")


class OwnContainer(NamedTuple):
    """What a container can see of its own names."""

    hostname: str  # its pod's name, except on the host's network or where the pod sets one
    name: str  # empty if it is unknown

    @classmethod
    def read(cls, procfs: Path) -> "OwnContainer":
        try:
            found = _TERMINATION_LOG.search((procfs / "self/mountinfo").read_bytes())
        except OSError:
            found = None
        return cls(socket.gethostname(), found[1].decode() if found else "")

    def among(self, containers: Collection[Workload]) -> Workload | None:
        """Return the only one that fits. Our pod alone is not enough: it may be a job's."""
        in_our_pod = [each for each in containers if each.pod == self.hostname]
        if self.name:
            fitting = [each for each in in_our_pod or containers if each.container == self.name]
        else:
            fitting = in_our_pod
        return fitting[0] if len(fitting) == 1 else None
