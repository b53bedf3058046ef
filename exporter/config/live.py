"""The plan in use, and how a new one takes its place without a gap or a flicker."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Protocol, TypeAlias

from exporter.collect.loop import CollectLoop
from exporter.fields.field import MetricType
from exporter.fields.plan import Plan, parse_plan
from exporter.model.snapshot import Snapshot
from exporter.model.sources import Source
from exporter.util.errors import ConfigError
from exporter.util.latest import Latest
from exporter.util.threads import in_thread

log = logging.getLogger(__name__)

Content: TypeAlias = bytes | str  # a counters CSV, or why there is none


class PlanOrigin(Protocol):
    """Where the counters come from."""

    name: str
    plan: Plan | None  # to start with; None if it is slow to read and has not been tried yet

    def reload(self) -> None:
        """Look again now."""

    async def follow(self, live: "LivePlan") -> None:
        """Offer each new version, until cancelled."""


def log_skipped_rows(plan: Plan, origin: str) -> None:
    """Log the first few rows, and one line for the rest, so that junk cannot flood the log."""
    most = 50
    for _, complaint in zip(range(most), plan.complaints(), strict=False):
        log.warning("Skipping a row of %s, %s", origin, complaint)
    if (rest := len(plan.skipped) - most) > 0:
        count = f"at least {rest}" if plan.too_long else rest
        log.warning("Skipping %s more rows of %s; `nvml-exporter check` lists them", count, origin)


class LivePlan:
    """Owns the plan that is served, and tells the collector what to read for it."""

    def __init__(
        self,
        origin: PlanOrigin,
        collecting: CollectLoop,
        patience: float,
        changed: Callable[[], None],
    ) -> None:
        """`patience` is how long a new plan waits for a slow GPU to read its labels."""
        self.plan = origin.plan or Plan((), ())
        self.known = origin.plan is not None
        self.ok = True
        self.sources: Mapping[str, bool] = {}  # that the origin relies on, and whether each is up
        self._origin, self._collecting = origin, collecting
        self._patience, self._changed = patience, changed
        self._wanted = Latest(origin.plan)
        collecting.read(self.plan.sources)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._origin.follow(self))
            async for plan in self._wanted.follow():
                if plan and plan is not self.plan:
                    await self._switch(plan)

    async def offer(self, content: Content) -> bool:
        """Use it if it is usable, and say whether it was. If not, the last good plan stays."""
        try:
            plan = await in_thread(self._parse, content)
        except ConfigError as error:
            self.ok = False
            log.error("The counters were not reloaded, and stay as they are: %s", error)
        else:
            self.ok = True
            log.info("Loaded %d fields from %s", len(plan.counters), self._origin.name)
            self._wanted.publish(plan)
        self._changed()
        return self.ok

    def fall_back_on(self, plan: Plan) -> None:
        """Serve this while the origin has nothing usable."""
        self.ok = False
        self._wanted.publish(plan)
        self._changed()

    def note_sources(self, sources: Mapping[str, bool]) -> None:
        self.sources = sources
        self._changed()

    def _parse(self, content: Content) -> Plan:
        if isinstance(content, str):
            raise ConfigError(content)
        plan = parse_plan(content, self._origin.name)
        log_skipped_rows(plan, self._origin.name)  # in this thread too: finding suggestions is slow
        return plan

    async def _switch(self, plan: Plan) -> None:
        """Serve the old plan until the new one's labels have been read.

        A label is part of every series, so each would otherwise exist for a moment without it.
        """
        labels = {row.field.source for row in plan.counters if row.kind is MetricType.LABEL}
        labels &= {*plan.sources}
        snapshots, reading = self._collecting.snapshots, self.plan.sources
        if labels and _lacks(snapshots.value, labels):
            reading += plan.sources
            self._collecting.read(reading)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._patience):
                    async for snapshot in snapshots.follow():
                        if not _lacks(snapshot, labels):
                            break
        self.plan, self.known = plan, True
        self._changed()
        if set(reading) != set(plan.sources):
            self._collecting.read(plan.sources)


def _lacks(snapshot: Snapshot, sources: set[Source]) -> bool:
    """A GPU with no answers has no series to disturb, unless its first are on their way."""
    answering = (gpu for gpu in snapshot.gpus if gpu.answers)
    return not snapshot.ready or any(not sources <= gpu.answers.keys() for gpu in answering)
