"""Which GPUs this node has: those that NVML counts, and those that it should and does not.

A GPU is keyed by its PCI address, and keeps its number. sysfs shows all of the host's GPUs even to
a container that was given only some, so a GPU is never called missing merely because the bus has
it and NVML does not.

GPUs that are remembered from before a restart are presumed to be there, under their old numbers,
until their workers find out. One that is not found is forgotten if it has moved to another slot, or
if a reboot leaves as many GPUs as before, or only those of another machine.
"""

from collections.abc import Iterator, Mapping

from exporter.collect.cards import CardShelf, saved_card
from exporter.collect.events import NodeEvent, OnBus, Paused, Placed, Recalled, Unplaced
from exporter.collect.gpu import Gpu
from exporter.collect.settings import CollectSettings
from exporter.health.history import CardHistory
from exporter.model.gpus import NOT_YET_KNOWN, Identity, PciGpu, State, Status
from exporter.workers.protocol import Discovered, Identified

_NOT_COUNTED = (State.MISSING, State.PASSTHROUGH)
_DISPLACED = Status(State.MISSING, "another GPU now has its place in NVML's order")
_STILL_MISSING = Status(State.MISSING, "it was missing when the exporter last ran")


class Inventory:
    """Owns the list of GPUs, the latest view of the PCI bus, and NVML's latest count."""

    def __init__(self, settings: CollectSettings, *, given_every_gpu: bool = True) -> None:
        timing = settings.timing
        self.cards = CardShelf(
            CardHistory.empty(timing.xid_window, timing.clock_window, settings.policy)
        )
        self.gpus: list[Gpu] = []  # NVML has counted these at some time; in the order of numbers
        self.uncounted: list[Gpu] = []  # missing or passed through, and never counted
        self.bus: tuple[PciGpu, ...] | None = None  # None on a machine that has no PCI bus
        self.count: int | None = None
        self.needs_recount = False  # NVML's order may have changed since that count
        self.nameless = 0  # how many missing GPUs the one with no address stands for

        self._settings, self._given_every_gpu = settings, given_every_gpu
        self._remembered: tuple[Identity, ...] = ()
        self._remembered_count: int | None = None
        self._rebooted = self._awaits_count = False
        self._by_address: dict[str | None, PciGpu] = {}
        self._ever_bound: set[str] = set()
        self._counted_addresses: list[str] = []  # in NVML's order, if the bus tells
        self._unopened = 0  # how many of that count -d leaves out
        self._absent: set[Gpu] = set()
        self._dispensable: set[Gpu] = set()
        self._ever_uncounted: dict[str | None, Gpu] = {}  # so that each keeps its history
        self._shortfall: dict[str | None, Status] = {}

    def __iter__(self) -> Iterator[Gpu]:
        return iter((*self.gpus, *self.uncounted))

    @property
    def expected(self) -> int | None:
        if self._settings.expected == "all":
            return sum(not pci.is_passed_through for pci in self.bus or ())
        return self._settings.expected

    @property
    def tried(self) -> bool:
        untried = (gpu for gpu in self.gpus if not gpu.tried)
        return not self._awaits_count and all(g.presumed and not g.has_worker for g in untried)

    @property
    def full_count(self) -> int | None:
        """How many GPUs NVML would count if all that it ever has were there."""
        return self._remembered_count if self.count is None else len(self.gpus) + self._unopened

    @property
    def numbers_in_doubt(self) -> frozenset[int]:
        """NVML counts in the order of addresses, so one that it skips renumbers the later ones."""
        never_read = (*self.uncounted, *(g for g in self.gpus if g.history.signs.rebooted))
        skipped = [gpu.bus_id or "" for gpu in never_read if gpu.state is State.MISSING]
        later = (gpu for gpu in self.gpus if skipped and (gpu.bus_id or "~") >= min(skipped))
        return frozenset(gpu.identity.number or 0 for gpu in later)

    @property
    def has_unseen_gpus(self) -> bool:
        known = {gpu.bus_id for gpu in self}
        return bool(self._unopened) or any(
            p.is_bound and p.bus_id not in known for p in self.bus or ()
        )

    @property
    def ours(self) -> list[Gpu]:
        """The GPUs that are ours to read."""
        return [gpu for gpu in self.gpus if gpu.is_ours]

    def may_be_another_machines(self, gpu: Gpu) -> bool:
        """A disk that is moved to a smaller machine meets several cards fewer, and all are new."""
        is_smaller = self._rebooted and (self._remembered_count or 0) - (self.count or 0) > 1
        return is_smaller and gpu.presumed and gpu.state is State.MISSING

    def answering(self) -> dict[int, str]:
        """Return the healthy GPUs' addresses, by number. Touching another could stall or crash."""
        well = (gpu.identity for gpu in self.gpus if gpu.has_worker and gpu.state is State.OK)
        return {gpu.number: gpu.bus_id for gpu in well if gpu.number is not None and gpu.bus_id}

    # What is learnt from outside.

    def recall(
        self, gpus: tuple[Identity, ...], count: int | None, now: float, *, rebooted: bool
    ) -> None:
        """The cards are on the shelf by now. After the first count, only their histories help."""
        if self.count is not None or self.gpus:
            if not rebooted or (self.count or 0) < (count or 0):
                self._ever_bound |= {gpu.bus_id for gpu in gpus if gpu.bus_id}
            for gpu in self:
                gpu.handle(Recalled(self.cards.history(gpu.identity, gpu.history)), now)
            return
        self._remembered, self._remembered_count, self._rebooted = gpus, count, rebooted
        for identity in (gpu for gpu in gpus if gpu.bus_id):
            if identity.number is None:
                self._ever_bound.add(identity.bus_id or "")
                if not rebooted:
                    self._add_uncounted(identity.bus_id, Unplaced(_STILL_MISSING), now)
            elif self._settings.devices.may_need(identity.number):
                history, timing = self.cards.history(identity), self._settings.timing
                self.gpus.append(Gpu(identity, identity.number, timing, history, presumed=True))

    def stop_expecting(self, gpu: Gpu, now: float) -> None:
        """A counted GPU is forgotten if it is missing when it is next known how it is."""
        if gpu in self.gpus:
            self._dispensable.add(gpu)
        else:
            self._forget(gpu, now)

    def _forget(self, gpu: Gpu, now: float) -> None:
        """It is no GPU of ours. If it is after all, the next count finds it."""
        self.cards.put(saved_card(gpu))
        if not (gpu.pci and gpu.pci.is_bound):
            self._ever_bound.discard(gpu.bus_id or "")
        if gpu in self.gpus:
            self.gpus.remove(gpu)
            gpu.handle(Unplaced(gpu.status), now)
        self.doubt_count()

    def note_bus(self, bus: tuple[PciGpu, ...] | None) -> None:
        self.bus = bus
        self._by_address = {pci.bus_id: pci for pci in bus or ()}
        self._ever_bound |= {pci.bus_id for pci in bus or () if pci.is_bound}

    def doubt_count(self) -> None:
        self.needs_recount = True

    def note_recount_started(self) -> None:
        self.needs_recount = False

    def note_count(self, found: Discovered, now: float) -> None:
        """Find a GPU for each position in NVML's order that no known one fills."""
        if self.count is None and self._rebooted and self._is_rebuilt(found.total):
            for gpu in list(self.gpus):
                self._forget(gpu, now)
            self._ever_bound = {pci.bus_id for pci in self.bus or () if pci.is_bound}
            self.needs_recount = False
        self.count, self._awaits_count = found.total, False
        bound = [pci.bus_id for pci in self.bus or () if pci.is_bound]
        # If the bus has more than NVML counts, some are another container's, and it cannot tell.
        self._counted_addresses = bound if len(bound) == found.total else []
        self._unopened = 0
        for position in self._place_known(found, now):
            numbers = {gpu.identity.number or 0 for gpu in self.gpus}
            number = max(numbers) + 1 if position in numbers else position
            displaced = (gpu for gpu in self.gpus if gpu.position is None and not gpu.has_worker)
            if back := next(displaced, None):
                back.handle(Placed(position), now)
            elif self._settings.devices.may_need(number):
                self.gpus.append(self._new(Identity(number), position))
            else:
                self._unopened += 1
        self.gpus.sort(key=lambda gpu: gpu.identity.number or 0)
        self.tell_all(NodeEvent.RECOUNTED, now)

    def note_identity(self, gpu: Gpu, found: Identified, now: float) -> None:
        """Name the GPU, unless its worker turns out to have opened one that is already known."""
        known = self._at(found.bus_id) if found.bus_id and not gpu.bus_id else None
        if known is None:
            if found.uuid not in (None, gpu.identity.uuid):
                card = Identity(None, found.bus_id or gpu.bus_id, found.uuid)
                gpu.handle(Recalled(self.cards.exchange(gpu, card)), now)
            gpu.handle(found, now)
            return
        assert gpu.position is not None
        known.handle(Placed(gpu.position), now)
        if not gpu.tried:
            self.gpus.remove(gpu)  # it never was a GPU of its own
        gpu.handle(Unplaced(_DISPLACED), now)
        self.doubt_count()

    def tell_all(self, event: NodeEvent | Paused, now: float) -> None:
        for gpu in self.gpus:
            gpu.handle(event, now)

    # What follows from it.

    def reconcile(self, now: float) -> None:
        """Bring the counted GPUs and the bus together."""
        absent = {gpu for gpu in self.gpus if gpu.state is State.MISSING}
        self.needs_recount |= bool(absent - self._absent)
        self._absent = absent
        self._infer_addresses(now)
        for gpu in self.gpus:
            self._show_bus(gpu, now)
        for gpu in absent:
            self._account_for(gpu, now)
        self._dispensable = {gpu for gpu in self._dispensable if gpu.state in NOT_YET_KNOWN}

    def find_uncounted(
        self, failed: Mapping[str, str], now: float, *, count_is_current: bool
    ) -> None:
        """`failed` has what the kernel says of each address that it names as failed."""
        if not self.tried:
            return  # any address may yet be claimed
        named = dict(self._named_as_failed(failed))
        found = dict(self._evidently_absent())
        found |= {at: s for at, s in named.items() if found.get(at, s).state is State.MISSING}
        if count_is_current and self.count is not None and not self.needs_recount:
            self._shortfall = self._short_of_expected(self.count, found)
        # The last shortfall stands until there is a new count, or an alert on it would flap.
        for bus_id, status in self._shortfall.items():
            if not (bus_id and self._at(bus_id)):
                found.setdefault(bus_id, status)

        self.uncounted = []
        for bus_id, status in found.items():
            self._add_uncounted(bus_id, Unplaced(status, failed=bus_id in named), now)

    def _new(self, identity: Identity, position: int | None) -> Gpu:
        return Gpu(identity, position, self._settings.timing, self.cards.history(identity))

    def _add_uncounted(self, bus_id: str | None, why: Unplaced, now: float) -> None:
        if bus_id not in self._ever_uncounted:
            self._ever_uncounted[bus_id] = self._new(Identity(None, bus_id), None)
        self.uncounted.append(gpu := self._ever_uncounted[bus_id])
        self._show_bus(gpu, now)
        gpu.handle(why, now)

    def _is_rebuilt(self, total: int) -> bool:
        """Whether the node has come back with no GPU short, but with other addresses or more."""
        addresses = [gpu.bus_id or "" for gpu in self.gpus]
        is_intact = (
            total == self._remembered_count
            and addresses == sorted(addresses)
            and all((gpu.identity.number or 0) < total for gpu in self.gpus)
            and all((pci := self._by_address.get(at)) and pci.is_bound for at in addresses)
        )
        return total >= (self._remembered_count or 0) and not is_intact

    def _account_for(self, gpu: Gpu, now: float) -> None:
        """Forget a GPU that NVML cannot find, if it is absent for a harmless reason."""
        opened = {other.identity.uuid for other in self.gpus if not other.presumed} - {None}
        is_cleared = gpu in self._dispensable and not (gpu.pci and gpu.pci.is_dead)
        has_moved = gpu.presumed and gpu.identity.uuid in opened and self.tried
        all_new = bool(opened) and opened.isdisjoint(each.uuid for each in self._remembered)
        if has_moved and (card := self._card_found_nowhere()):  # the rest have closed up
            self.note_identity(gpu, Identified(uuid=card.uuid, model=card.model), now)
        elif (
            is_cleared
            or has_moved
            or (all_new and self.may_be_another_machines(gpu))
            or (gpu.presumed and self._may_be_withheld(gpu))
        ):
            self._forget(gpu, now)
            self._awaits_count = True

    def _card_found_nowhere(self) -> Identity | None:
        placed = {None, *(gpu.identity.uuid for gpu in self.gpus)}
        is_short = (self.count or 0) < (self._remembered_count or 0)
        return next(
            (card for card in self._remembered if is_short and card.uuid not in placed), None
        )

    def _may_be_withheld(self, gpu: Gpu) -> bool:
        """A container may be given other GPUs than before, and a command may run inside a job."""
        sees_all = self._given_every_gpu and self._settings.writes_state
        looks_well = self.bus is None or bool(gpu.pci and gpu.pci.is_bound and not gpu.pci.is_dead)
        return not sees_all and looks_well and "reachable" not in gpu.history.faults.standing

    def _named_as_failed(self, failed: Mapping[str, str]) -> Iterator[tuple[str | None, Status]]:
        """No line says that a GPU works again, so only a count of every GPU can bear one out."""
        can_tell = self._given_every_gpu and (self._counted_addresses or not self._unopened)
        for bus_id, why in failed.items() if can_tell and self.count is not None else ():
            if not self._at(bus_id) and bus_id not in self._counted_addresses:
                yield bus_id, Status(State.MISSING, f"the kernel says that {why}")

    def _at(self, bus_id: str) -> Gpu | None:
        return next((gpu for gpu in self.gpus if gpu.bus_id == bus_id), None)

    def _show_bus(self, gpu: Gpu, now: float) -> None:
        if (pci := self._by_address.get(gpu.bus_id)) != gpu.pci:
            gpu.handle(OnBus(pci), now)

    def _place_known(self, found: Discovered, now: float) -> list[int]:
        """Give each known GPU its position in NVML's order, and return the positions left over."""
        positions = {
            bus_id: n for n, bus_id in enumerate(self._counted_addresses)
        } | found.positions
        free = sorted(set(range(found.total)) - set(found.positions.values()))
        shifted = []  # sick GPUs, which discovery does not look up
        for gpu in self.gpus:
            if gpu.bus_id in positions:
                gpu.handle(Placed(positions[gpu.bus_id]), now)
            elif gpu.state in _NOT_COUNTED or gpu.position is None:
                continue
            if gpu.bus_id in found.positions:
                continue
            if gpu.position in free:
                free.remove(gpu.position)
            else:
                shifted.append(gpu)
        for gpu, position in zip(shifted, free, strict=False):
            gpu.handle(Placed(position), now)
        return free[len(shifted) :]

    def _infer_addresses(self, now: float) -> None:
        """A GPU too sick to give its address has the one left over. NVML counts in their order."""
        unnamed = [gpu for gpu in self.gpus if not gpu.bus_id and gpu.position is not None]
        if not unnamed or not all(gpu.tried for gpu in unnamed):
            return
        spare = [bus_id for bus_id in self._counted_addresses if not self._at(bus_id)]
        if len(spare) == len(unnamed):
            unnamed.sort(key=lambda gpu: gpu.position or 0)
            for gpu, bus_id in zip(unnamed, spare, strict=True):
                gpu.handle(Identified(bus_id), now)

    def _evidently_absent(self) -> Iterator[tuple[str | None, Status]]:
        """Yield the uncounted GPUs that the bus alone explains."""
        addresses = self._ever_bound.union(pci.bus_id for pci in self.bus or ())
        for bus_id in sorted(addresses - {gpu.bus_id for gpu in self.gpus}):
            pci = self._by_address.get(bus_id)
            if pci is None:
                yield bus_id, Status(State.MISSING, "it was on the PCI bus, and is gone")
            elif pci.is_passed_through:  # first, since its guest may have powered it down
                yield bus_id, Status(State.PASSTHROUGH, f"it is bound to {pci.driver}")
            elif pci.is_dead:
                yield bus_id, Status(State.MISSING, "its PCI configuration reads as all ones")

    def _short_of_expected(
        self, count: int, evident: dict[str | None, Status]
    ) -> dict[str | None, Status]:
        """Return the GPUs that --expect-gpus misses: by address, and None for any without one."""
        if (expected := self.expected) is None:
            return {}
        bus = self.bus or ()
        named = sum(status.state is State.MISSING for status in evident.values())
        # A known GPU that has dropped out of the count has its own series, whatever its state.
        known = sum(gpu.state is not State.PASSTHROUGH for gpu in self.gpus) + self._unopened
        accounted = max(known - count, sum(gpu.state is State.MISSING for gpu in self.gpus))
        if self._settings.expected != "all":  # which leaves them out by itself
            accounted += sum(pci.is_passed_through for pci in bus)
        if (short := expected - count - named - accounted) <= 0:
            return {}

        # NVML cannot have counted an unbound GPU. It may have a bound one that -d left unopened.
        unclaimed = [p for p in bus if p.bus_id not in evident and not self._at(p.bus_id)]
        unbound = [pci for pci in unclaimed if not pci.is_bound]
        groups = [unbound] if self._counted_addresses else [unclaimed, unbound]
        absent = next((group for group in groups if len(group) <= short), [])
        status = Status(State.MISSING, f"NVML counts {count} GPU(s), and {expected} are expected")
        found: dict[str | None, Status] = {pci.bus_id: status for pci in absent}
        self.nameless = short - len(found)
        return found | ({None: status} if self.nameless else {})
