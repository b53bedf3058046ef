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

    def filled_from(self, earlier: "InUse") -> "InUse":
        """With the earlier holders of the devices that this answer does not mention."""
        ids = {allocation.device_id for allocation in self.allocations}
        devices = {(claim.pool, claim.device) for claim in self.claims}
        allocations = (a for a in earlier.allocations if a.device_id not in ids)
        claims = (c for c in earlier.claims if (c.pool, c.device) not in devices)
        return InUse(
            tuple(sorted((*self.allocations, *allocations))), tuple(sorted((*self.claims, *claims)))
        )


class PodResources(NamedTuple):
    in_use: InUse
    offered: Offered | None  # None until it has offered an NVIDIA resource
