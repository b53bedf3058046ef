"""What the kubelet knows. Apart from its client, so that only -k pays for loading gRPC."""

from typing import NamedTuple

from exporter.workloads.device_ids import Offered
from exporter.workloads.model import Allocation, Workload


class Claim(NamedTuple):
    """One device of a DRA claim. Only its driver's ResourceSlices say which GPU that is."""

    workload: Workload
    name: str
    namespace: str
    driver: str
    pool: str
    device: str


class InUse(NamedTuple):
    allocations: tuple[Allocation, ...]
    claims: tuple[Claim, ...]


class PodResources(NamedTuple):
    in_use: InUse
    offered: Offered | None  # None until it has offered an NVIDIA resource
