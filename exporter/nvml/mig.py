"""A GPU's MIG instances, found anew at each reading with calls that need no privilege."""

import math
import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from exporter.model.readings import MigInstance
from exporter.model.sources import PROCESSES, Answer, Code, Failure, Source, call
from exporter.nvml import bindings
from exporter.nvml.adapters import ask
from exporter.nvml.calls import Handle, attempt
from exporter.nvml.fetcher import Fetcher, SupportCache
from exporter.nvml.gpm import GpmSampler
from exporter.nvml.timeline import Timeline

# As in "NVIDIA H200 MIG 1c.3g.71gb", where "1c." is the compute instance's part of it.
_PROFILE = re.compile(r"\bMIG (?:\d+c\.)?(\d+g\.\S+)$")


class _ComputeInstance(NamedTuple):
    """What NVML calls a MIG device is a compute instance. Several can share a GPU instance."""

    slices: int
    memory_mib: int
    instance: int
    id: int
    uuid: str


class MigReader:
    """Owns one GPU's MIG layout as last seen, and a fetcher for each instance."""

    def __init__(self, parent: Handle, timeline: Timeline) -> None:
        self._parent, self._timeline = parent, timeline
        self._layout: list[_ComputeInstance] = []
        self._readers: dict[int, tuple[Fetcher, SupportCache]] = {}
        self._profiles: dict[int, str] = {}

    def read(
        self, sources: Sequence[Source], parent_uuid: str | None, *, reprobe: bool
    ) -> tuple[Answer, tuple[MigInstance, ...]]:
        """The number of slots or why some are hidden, and the instances that can be seen."""
        slots, handles = self._survey()
        self._timeline.note({})
        if (layout := list(handles)) != self._layout:
            self.close()  # ids and handles are reused, so no baseline can be trusted
            self._layout = layout

        # In DCGM's order, which `-d i:N` counts in.
        members: dict[int, list[_ComputeInstance]] = {}
        for device in sorted(layout, key=lambda device: device[:3]):
            members.setdefault(device.instance, []).append(device)

        instances = []
        for number, (first, *others) in members.items():
            profile = self._profile(first, handles[first])
            known: dict[Source, Answer] = {call("Name"): profile, call("UUID"): first.uuid}
            if parent_uuid:
                known[call("CudaVisibleDevices")] = f"MIG-{parent_uuid}/{number}"
            if PROCESSES in sources:
                known[PROCESSES] = _processes([handles[device] for device in (first, *others)])
            self._timeline.note(known, number)
            wanted = [source for source in sources if source not in known]
            # Its compute instances all report the same memory, so only the first is asked.
            answers = self._answer(number, handles[first], wanted, reprobe=reprobe)
            uuids, ids = zip(*((each.uuid, each.id) for each in (first, *others)), strict=True)
            instances.append(MigInstance(number, profile, uuids, known | answers, ids))
        return slots, tuple(instances)

    def close(self) -> None:
        for fetcher, _ in self._readers.values():
            fetcher.close()
        self._layout, self._readers, self._profiles = [], {}, {}

    def _profile(self, device: _ComputeInstance, handle: Handle) -> str:
        """The driver's name for it. One that is worked out from the memory can be 1 GB short."""
        if device.instance not in self._profiles:
            name = ask(handle, call("Name"))
            if not (isinstance(name, str) and (named := _PROFILE.search(name))):
                return f"{device.slices}g.{math.ceil(device.memory_mib / 1024)}gb"
            self._profiles[device.instance] = named[1]
        return self._profiles[device.instance]

    def _answer(
        self, number: int, handle: Handle, sources: Sequence[Source], *, reprobe: bool
    ) -> dict[Source, Answer]:
        if number not in self._readers:
            note = partial(self._timeline.note, instance=number)
            fetcher = Fetcher(handle, GpmSampler(self._parent, number), note)
            self._readers[number] = fetcher, SupportCache()
        fetcher, support = self._readers[number]
        fetcher.handle = handle
        support.begin(reprobe=reprobe)
        return support.answer(sources, fetcher.fetch)

    def _survey(self) -> tuple[Answer, dict[_ComputeInstance, Handle]]:
        slots = attempt(bindings.nvmlDeviceGetMaxMigDeviceCount, self._parent)
        handles = {}
        for slot in range(0 if isinstance(slots, Failure) else slots):
            found = attempt(self._device, slot)
            if not isinstance(found, Failure):
                handles[found[0]] = found[1]
            elif found.code != Code.NOT_FOUND:  # which is only an empty slot
                slots = found
        return slots, handles

    def _device(self, slot: int) -> tuple[_ComputeInstance, Handle]:
        handle = bindings.nvmlDeviceGetMigDeviceHandleByIndex(self._parent, slot)
        attributes = bindings.nvmlDeviceGetAttributes(handle)
        device = _ComputeInstance(
            attributes.gpuInstanceSliceCount,
            attributes.memorySizeMB,
            bindings.nvmlDeviceGetGpuInstanceId(handle),
            bindings.nvmlDeviceGetComputeInstanceId(handle),
            bindings.nvmlDeviceGetUUID(handle),
        )
        return device, handle


def _processes(handles: list[Handle]) -> Answer:
    """Unlike memory, each compute instance has its own."""
    lists = [ask(handle, PROCESSES) for handle in handles]
    failure = next((listed for listed in lists if isinstance(listed, Failure)), None)
    return failure or {pid: memory for listed in lists for pid, memory in listed.items()}
