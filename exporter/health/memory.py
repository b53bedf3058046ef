"""Checks of the GPU's memory. Corrected errors and lifetime counts are wear, not faults."""

from exporter.health.evidence import Evidence
from exporter.health.verdict import PASS, Action, Level, Verdict

_MOST_RETIRED_PAGES = 63  # the card's table is full at 64


def ecc(e: Evidence) -> Verdict | None:
    errors = e.vitals.uncorrectable_errors
    if errors is None:
        return None
    message = f"{errors} uncorrectable ECC error(s) since its last reset"
    return Verdict(Level.FAIL, "uncorrectable_ecc", message, Action.RESET_GPU) if errors else PASS


def row_remap(e: Evidence) -> Verdict | None:
    v = e.vitals
    # Some GeForce cards answer without having the feature.
    if "GeForce" in e.model or (v.remap_failed is None and not v.unrepairable):
        return None
    if v.remap_failed or v.unrepairable:
        message = "a faulty part of its memory could not be replaced"
        return Verdict(Level.FAIL, "row_remap_failed", message, Action.CONTACT_SUPPORT)
    if v.remap_pending:
        message = "a memory row will be replaced at the next reset; running work is safe"
        return Verdict(Level.WARN, "row_remap_pending", message, Action.RESET_GPU)
    return PASS


def retired_pages(e: Evidence) -> Verdict | None:
    v = e.vitals
    if v.retirement_pending is None:
        return None
    if (retired := (v.retired_single or 0) + (v.retired_double or 0)) >= _MOST_RETIRED_PAGES:
        message = f"{retired} memory pages are retired, and no more can be"
        return Verdict(Level.FAIL, "retired_pages_limit", message, Action.CONTACT_SUPPORT)
    if v.retirement_pending:
        message = "a memory page will be retired at the next reset; running work is safe"
        return Verdict(Level.WARN, "page_retirement_pending", message, Action.RESET_GPU)
    return PASS
