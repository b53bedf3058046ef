"""From flags to the Kubernetes scheduler."""

from collections.abc import Mapping

from exporter.cli.flags import ServeFlags
from exporter.workloads.model import Allocation, Workload
from exporter.workloads.owners import Allocations, Offered, PodsByUuid
from exporter.workloads.source import Poller


class Kubernetes:
    def __init__(self, kubelet: Poller[Allocations]) -> None:
        self._kubelet = kubelet
        self._made: tuple[PodsByUuid, tuple[Allocation, ...]] = {}, ()

    async def run(self) -> None:
        await self._kubelet.run()

    def pods(self) -> PodsByUuid:
        answer = self._kubelet.current().answer
        return answer.pods if answer else {}

    def allocations(self) -> tuple[Allocation, ...]:
        if (pods := self.pods()) != self._made[0]:
            self._made = (
                pods,
                tuple(Allocation(Workload.of_pod(*o), id_) for id_, o in pods.items()),
            )
        return self._made[1]

    def sources(self) -> Mapping[str, bool]:
        return {self._kubelet.name: self._kubelet.current().up}

    def offered(self) -> Offered | None:
        answer = self._kubelet.current().answer
        return answer.offered if answer else None

    def pod_named(self, uid: str, container_id: str) -> Workload | None:
        """Only the API server knows a pod's UID."""
        return None


def from_flags(flags: ServeFlags) -> Kubernetes:
    from exporter.workloads.kubelet import Kubelet  # gRPC costs memory that others need not pay

    period = min(max(flags.collect_interval, 0.25), 5.0)
    return Kubernetes(Poller(Kubelet(flags.pod_resources_kubelet_socket), period, flags.owner_hold))
