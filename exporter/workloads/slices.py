"""Which GPU or MIG device each name in a DRA claim stands for, from the driver's ResourceSlices.

Of each pool the newest complete generation is used, and a device needs a `uuid` attribute.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple, TypeAlias

from exporter.kube.api import Json
from exporter.kube.watch import ObjectList

DRIVER = "gpu.nvidia.com"
VERSIONS = ("v1", "v1beta2", "v1beta1")


class DraDevice(NamedTuple):
    """A GPU or MIG device that the DRA driver offers."""

    uuid: str
    mig_profile: str | None  # None for a whole GPU


DraDevices: TypeAlias = Mapping[tuple[str, str], DraDevice]  # by pool and name


class Slice(NamedTuple):
    """The few facts that are kept of one ResourceSlice."""

    pool: str
    generation: int
    siblings: int  # how many slices make up this generation of the pool
    devices: Mapping[str, DraDevice]


class DraPools:
    """Owns each pool's newest complete generation."""

    def __init__(self) -> None:
        self._complete: dict[str, list[Slice]] = {}

    def devices(self, slices: Collection[Slice]) -> DraDevices:
        counts = Counter((part.pool, part.generation) for part in slices)
        whole = (part for part in slices if counts[part.pool, part.generation] >= part.siblings)
        newest = dict(sorted((part.pool, part.generation) for part in whole))
        # A driver rewrites its slices one by one, and meanwhile no generation is complete.
        self._complete = {
            pool: [part for part in slices if (part.pool, part.generation) == (pool, newest[pool])]
            if pool in newest
            else self._complete.get(pool, [])
            for pool, _ in counts
        }
        return {
            (pool, name): device
            for pool, parts in self._complete.items()
            for part in parts
            for name, device in part.devices.items()
        }


def listing(node: str) -> ObjectList[Slice, DraDevices]:
    return ObjectList(
        title=f"the ResourceSlices of node {node}",
        advice="DRA needs a service account token that may list and watch resourceslices.",
        paths=tuple(f"/apis/resource.k8s.io/{version}/resourceslices" for version in VERSIONS),
        selector=f"spec.nodeName={node},spec.driver={DRIVER}",
        keep=_slice,
        summarise=DraPools().devices,
    )


def _slice(found: Json) -> Slice:
    pool, listed = found["spec"]["pool"], found["spec"].get("devices") or ()
    devices = {entry["name"]: device for entry in listed if (device := _device(entry))}
    return Slice(pool["name"], pool.get("generation", 0), pool["resourceSliceCount"], devices)


def _device(entry: Json) -> DraDevice | None:
    attributes = (entry.get("basic") or entry).get("attributes") or {}  # v1beta1 has `basic`
    text = {
        name.removeprefix(f"{DRIVER}/"): value.get("string") for name, value in attributes.items()
    }
    if not text.get("uuid"):
        return None
    return DraDevice(
        text["uuid"], (text.get("profile") or "") if text.get("type") == "mig" else None
    )
