"""For device plugins that give the kubelet `nvidia0` or `nvidia0/vgpu1` in place of a UUID."""

import re

from exporter.collect.snapshot import Snapshot
from exporter.workloads.owners import PodsByUuid

_WHOLE_GPU = re.compile(r"nvidia([0-9]{1,4})(?:/vgpu[0-9]+)?")


def by_uuid(pods: PodsByUuid, snapshot: Snapshot) -> PodsByUuid:
    uuids = {gpu.identity.number: gpu.identity.uuid for gpu in snapshot.gpus}

    def uuid(device_id: str) -> str:
        named = _WHOLE_GPU.fullmatch(device_id)
        return (named and uuids.get(int(named[1]))) or device_id

    # Of those who share a GPU, the first by name wins, as it does where the ids are UUIDs.
    return dict(sorted(((uuid(id_), owner) for id_, owner in pods.items()), reverse=True))
