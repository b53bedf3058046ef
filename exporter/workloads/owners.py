"""The holders of a GPU."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias


class PodOwner(NamedTuple):
    namespace: str
    pod: str
    container: str


PodsByUuid: TypeAlias = Mapping[str, PodOwner]
