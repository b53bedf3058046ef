"""Run one GPU's checks, and keep what they have found."""

import logging
import time
from collections import Counter
from functools import partial

from exporter.health import journal
from exporter.health.checks import judge, standing_xids
from exporter.health.evidence import WAITING, Evidence
from exporter.health.faults import Faults
from exporter.model.gpus import Identity
from exporter.model.verdicts import Verdict
from exporter.model.workloads import JobsOn

log = logging.getLogger(__name__)


class Judge:
    """Owns one GPU's verdicts, the evidence that they rest on, and the count of checks' errors."""

    def __init__(self) -> None:
        self.evidence: Evidence | None = None
        self.verdicts: dict[str, Verdict] = {}
        self.waiting: tuple[str, ...] = ()
        self.errors: dict[str, int] = {}

    def begin_again(self) -> None:
        self.evidence, self.verdicts = None, {}

    def weigh(
        self,
        gpu: Identity,
        evidence: Evidence,
        faults: Faults,
        jobs: JobsOn,
        *,
        stale: bool,
    ) -> Faults:
        """Run the checks, unless the evidence is as last time, and return the faults that stand."""
        if evidence == self.evidence:
            return faults
        struck = self.evidence.xids.struck if self.evidence else {}
        self.evidence = evidence
        fresh, errors = judge(evidence)
        for check, error in errors.items():
            self._count_error(gpu, check, error)
        xids, held_by = list(standing_xids(evidence.xids)), partial(jobs, gpu, [None])
        recorded = faults.noted
        faults, verdicts = faults.after(fresh, xids, time.time(), held_by, evidence.policy)
        for code, instances in evidence.xids.struck.items():
            if new := instances - struck.get(code, Counter()):
                reason, hit = f"xid_{code}", jobs(gpu, new)
                entries = journal.naming(faults.journal, reason, hit, keep=reason in recorded)
                faults = faults._replace(journal=entries)
        if stale:  # not even a mere warning ends because its reading is late
            verdicts = {c: v for c, v in self.verdicts.items() if v.level} | verdicts
        self.verdicts, self.waiting = verdicts, tuple(c for c in fresh if fresh[c] is WAITING)
        return faults

    def _count_error(self, gpu: Identity, check: str, error: Exception) -> None:
        if check not in self.errors:
            text = "The check %s failed on %s, and gives it no verdict. Please report this"
            log.error(text, check, gpu, exc_info=error)
        self.errors = self.errors | {check: self.errors.get(check, 0) + 1}
