"""The holders of a GPU."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias


class PodOwner(NamedTuple):
    namespace: str
    pod: str
    container: str


PodsByUuid: TypeAlias = Mapping[str, PodOwner]
Offered: TypeAlias = frozenset[str]  # device ids


class Allocations(NamedTuple):
    """What the kubelet knows."""

    pods: PodsByUuid
    offered: Offered | None  # None until it has offered an NVIDIA resource
