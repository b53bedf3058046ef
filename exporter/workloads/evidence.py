"""Correct the kubelet's allocations by where pods' processes really run. Pure but for its state.

Two things are corrected. A device id can name another GPU than its pod was given, as HAMi's do.
And a pod can hold a GPU only so that others may work on it, as KAI's and Run:ai's do. What cannot
be seen changes nothing, and a correction outlasts a pause between two processes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Protocol, TypeAlias

from exporter.model import device_ids
from exporter.model.workloads import Allocation, Slot, Workload
from exporter.workloads.holdings import Activity, OwnersByPid

_RESERVATION_NAMESPACES = ("kai-resource-reservation", "runai-reservation")

Placed: TypeAlias = tuple[Slot, Allocation]


class PodDirectory(Protocol):
    """Knows the node's pods, also those that were given no GPU."""

    def has_gpus(self, workload: Workload) -> bool | None:
        """Whether its pod has a GPU or a claim on one. None if there is no such pod."""

    def described(self, allocation: Allocation) -> Allocation:
        """Return it with its pod's UID and labels."""


class Sighting(NamedTuple):
    """The pods' containers that one reading found on one slot."""

    at: float
    present: frozenset[Workload]
    busy: frozenset[Workload]
    complete: bool  # No other container can have been there.


def sightings(
    activities: Mapping[Slot, Activity], owners: OwnersByPid | None, at: float
) -> dict[Slot, Sighting]:
    """Return what was seen on the slots of one GPU."""
    if owners is None:
        return {}
    seen = {slot: _sighting(activity, owners, at) for slot, activity in activities.items()}
    if parts := [each for slot, each in seen.items() if slot.instance is not None]:
        whole = next(slot for slot in seen if slot.instance is None)
        seen[whole] = seen[whole]._replace(complete=all(part.complete for part in parts))
    return seen


def _sighting(activity: Activity, owners: OwnersByPid, at: float) -> Sighting:
    here = {pid: owners.get(pid, ()) for pid in activity.memory or ()}
    pods = [(pid, owner) for pid, found in here.items() for owner in found if owner.pod]
    named = all(found and not any(o.is_unnamed_pod for o in found) for found in here.values())
    return Sighting(
        at,
        present=frozenset(pod for _, pod in pods),
        busy=frozenset(pod for pid, pod in pods if (activity.sm_percent or {}).get(pid)),
        complete=named and activity.memory is not None,
    )


@dataclass
class _Holder:
    """What has been seen of one container since it was given its devices."""

    since: float
    has_run: bool = False
    used_at: dict[str, Slot] = field(default_factory=dict)  # by device id
    strayed: dict[str, float] = field(default_factory=dict)  # a whole device's id: when last used
    guests: dict[Slot, dict[Workload, float]] = field(default_factory=dict)  # when last seen

    def follow(self, who: Workload, given: Sequence[Placed], seen: Mapping[Slot, Sighting]) -> None:
        """Account for each slot that it runs on with one of its ids, while it has any to spare.

        A share's id may never have named the right GPU. That of a whole device usually does, so
        it moves only for work, and not for a context that is merely open.
        """
        running = [slot for slot, each in seen.items() if who in each.present]
        complete = {slot for slot, each in seen.items() if each.complete}
        has_shares = any(_is_share(allocation) for _, allocation in given)
        self.has_run |= bool(running)
        elsewhere = []
        for slot in running:
            own = [(place, a.device_id) for place, a in given if _covers(place, a, slot)]
            if own:
                place, device_id = own[0]
                self.used_at[device_id] = place
                self.strayed.pop(device_id, None)
            elif has_shares or who in seen[slot].busy:
                elsewhere.append(slot)
        for slot in elsewhere:
            there = (id_ for id_, place in self.used_at.items() if place == slot)
            if device_id := next(chain(there, self._spare(given, running, complete)), ""):
                self.used_at[device_id] = slot
                self.strayed |= {} if has_shares else {device_id: seen[slot].at}

    def return_strays(self, unused_since: float) -> None:
        for device_id in [id_ for id_, at in self.strayed.items() if at <= unused_since]:
            del self.strayed[device_id]
            self.used_at.pop(device_id, None)

    def _spare(
        self, given: Sequence[Placed], running: Collection[Slot], complete: Collection[Slot]
    ) -> Iterator[str]:
        """Yield the ids that it has never used, then those that moved to a slot it has left."""
        # A claim's device is the one that the container gets, and its labels name that device.
        named = {a.device_id: place for place, a in given if not a.claim}
        yield from (id_ for id_ in named if id_ not in self.used_at and named[id_] in complete)
        for id_, slot in self.used_at.items():
            if slot != named.get(id_, slot) and slot in complete and slot not in running:
                yield id_


def _is_share(allocation: Allocation) -> bool:
    return bool(device_ids.parse(allocation.device_id).replica)


def _is_reservation(allocation: Allocation) -> bool:
    return allocation.workload.namespace in _RESERVATION_NAMESPACES


def _covers(place: Slot, allocation: Allocation, slot: Slot) -> bool:
    """The holder of a whole GPU holds its MIG instances too."""
    return place == slot or (place == Slot(slot.gpu) and not _is_share(allocation))


class Corrections:
    """Owns what has been seen of each container that holds devices, for as long as it does."""

    def __init__(self, pods: PodDirectory, hold: float) -> None:
        self._pods, self._hold = pods, hold
        self._holders: dict[tuple[Workload, frozenset[str]], _Holder] = {}

    def apply(
        self,
        placed: Sequence[Placed],
        seen: Mapping[Slot, Sighting],
        exists: Callable[[Slot], bool],
        now: float,
    ) -> list[Placed]:
        corrected = [each for each in placed if not each[1].workload.pod]
        by_container: dict[Workload, list[Placed]] = {}
        for slot, allocation in placed:
            if allocation.workload.pod:
                by_container.setdefault(allocation.workload, []).append((slot, allocation))
        earlier, self._holders = self._holders, {}
        for who, given in by_container.items():
            key = who, frozenset(allocation.device_id for _, allocation in given)
            self._holders[key] = holder = earlier.get(key) or _Holder(since=now)
            # An older reading may show an earlier pod of the same name, as in a StatefulSet.
            recent = {slot: each for slot, each in seen.items() if each.at >= holder.since}
            holder.used_at = {id_: slot for id_, slot in holder.used_at.items() if exists(slot)}
            holder.follow(who, given, recent)
            holder.return_strays(now - self._hold)
            for slot, allocation in given:
                guests = self._guests(holder, slot, allocation, recent.get(slot), now)
                corrected += [(slot, self._lent(allocation, guest)) for guest in guests] or [
                    (holder.used_at.get(allocation.device_id, slot), allocation)
                ]
        return corrected

    def _guests(
        self, holder: _Holder, slot: Slot, allocation: Allocation, seen: Sighting | None, now: float
    ) -> Collection[Workload]:
        """Return the pods without GPUs that work here in place of a placeholder."""
        if holder.has_run and not _is_reservation(allocation):
            return ()
        earlier = holder.guests.get(slot, {})
        guests = {
            guest: last_seen
            for guest, last_seen in earlier.items()
            if now - last_seen < self._hold and self._pods.has_gpus(guest) is False
        }
        if seen:
            here = (seen.present & earlier.keys()) | _arrivals(allocation, seen)
            guests |= {guest: now for guest in here if not self._pods.has_gpus(guest)}
        holder.guests[slot] = guests
        return guests

    def _lent(self, allocation: Allocation, guest: Workload) -> Allocation:
        return self._pods.described(Allocation(guest, allocation.device_id, allocation.claim))


def _arrivals(allocation: Allocation, seen: Sighting) -> frozenset[Workload]:
    """Return the pods that may be taking the place of this holder.

    Unless it is known to be a placeholder, they must be at work: an agent only keeps a context
    open. And a share or a claim is never lent, since an MPS server works on its users' behalf.
    """
    if _is_reservation(allocation):
        return seen.present
    may_be_shared = _is_share(allocation) or allocation.claim
    return seen.busy if seen.complete and not may_be_shared else frozenset()
