"""Check what must hold on every page. Each function yields what is wrong.

A value's age is counted to when the scrape was sent, so a busy machine cannot make it look stale.
Gaps are forgiven just after the machine has stood still, but blame never is.
"""

import math
from collections.abc import Callable, Iterator

from exporter.model.gpus import NOT_FAULTS
from exporter.workloads.ledger import LINGER_SECONDS
from tools.harness.nodes import bus_id
from tools.soak import values
from tools.soak.page import Sample, TimedScrape
from tools.soak.truth import Excuse, GroundTruth
from tools.soak.verdicts import RULES, STATES

_BLAMELESS = ("ok", "starting", "released", "unwatched", None)
_ROUNDING_SECONDS = 0.002  # The clocks count whole milliseconds.
_LINGER_MARGIN_SECONDS = 30.0
# These change no GPU, and nothing that another client of the engine sees.
_READING_COMMANDS = {
    *("login", "version", "gpus", "entities", "mig_tree", "link_states", "offered", "values"),
    *("make_group", "add_entity", "make_field_group", "watch"),
    *("drop_group", "drop_field_group", "unwatch"),
}


def nothing_stale(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    """Count each value's age up to the request, so that no delay of ours adds to it."""
    for gpu in truth.gpus:
        for seconds in page.clocks(gpu):
            age = page.sent - (truth.latest_epoch + seconds)
            if age > truth.max_age + _ROUNDING_SECONDS:
                yield f"GPU {gpu} has a value that is {age:.2f} s old"
    for gpu in truth.on_engine:
        for seconds in page.engine_clocks(gpu):
            age = page.sent - (truth.engine_epoch + seconds + values.ENGINE_TICK_SECONDS)
            if age > truth.max_age + _ROUNDING_SECONDS:
                yield f"GPU {gpu} has a value from the engine that is {age:.2f} s old"


def nothing_invented(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for sample in page.all:
        if sample.name.startswith("DCGM_") and not _is_true(sample, page, truth):
            yield f"no GPU gave {sample}"


def _is_true(sample: Sample, page: TimedScrape, truth: GroundTruth) -> bool:
    device = sample.device
    if sample.name in values.CLOCKS:
        return 0 <= page.seconds_shown(sample) <= page.received - truth.earliest_epoch
    if sample.name == values.ENGINE_CLOCK and device.gpu in truth.on_engine:
        run = page.received - truth.engine_epoch
        return all(0 <= seconds <= run for seconds in page.engine_clocks(device.gpu))
    if sample.name == values.XID:
        return sample.value == 0 or truth.xids[device.gpu, int(sample.value)] > 0
    tolerance = 0.01 if sample.name == values.RATE else 1e-9
    return math.isclose(sample.value, values.CONSTANTS[sample.name](device), rel_tol=tolerance)


def no_xid_invented(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for gpu in truth.gpus:
        for _, labels, count in page.of(gpu, "nvml_gpu_xid_errors_total"):
            if count > (real := truth.xids[gpu, int(labels["xid"])]):
                yield f"GPU {gpu} has had Xid {labels['xid']} {real} times, not {count}"


def identities_hold(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for gpu in truth.gpus:
        is_read = bool(list(page.clocks(gpu)))
        cards = (truth.cards[gpu], None if is_read else truth.replaced.get(gpu))
        named = page.of(gpu, "nvml_gpu_state")
        addresses = [each.labels.get("pci_bus_id") for each in named]
        if addresses != [bus_id(gpu)] or page.uuid(gpu) not in cards:
            yield f"GPU {gpu} should have one state, as itself, and has {named}"


def no_gap_on_a_well_gpu(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    # The driver times a rate's samples by the wall clock, so none can span a jump.
    spared = {values.RATE} if page.sent < truth.clock_set_at + 2 * truth.max_age else set()
    for gpu in () if page.starved else truth.without(Excuse.GAP, page):
        excused = gpu in truth.on_engine and not truth.engine_is_well(page)
        missing = sorted(set(page.missing(gpu)) - spared - ({values.ACTIVE} if excused else set()))
        if page.driver != "up" or page.state(gpu) != "ok" or missing:
            seen = f"it is {page.state(gpu)}, the driver is {page.driver}, and it lacks {missing}"
            yield f"nothing is wrong with GPU {gpu}, but {seen}"


def a_well_engine_is_up(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    all_well = truth.engine_is_well(page) and truth.without(Excuse.GAP, page) == list(truth.gpus)
    if truth.on_engine and all_well and not page.starved and page.engine_up != 1:
        yield f"nothing is wrong with the engine or a GPU, but its source is at {page.engine_up}"


def the_engine_is_only_read(_: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    if others := set(truth.engine_record.commands) - _READING_COMMANDS:
        yield f"the engine was sent {sorted(others)}"
    yield from list(truth.engine_record.mistakes)


def only_the_faulty_are_blamed(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    """Forgive nothing on a starved machine, since time in which nothing ran is no evidence."""
    for gpu in truth.without(Excuse.DOWN, page):
        if page.driver in ("hung", "crashed"):
            yield f"nothing is wrong with the driver, but it is {page.driver}"
        if page.state(gpu) not in _BLAMELESS:
            yield f"neither GPU {gpu} nor its driver is at fault, but it is {page.state(gpu)}"


def no_verdict_invented(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    well = truth.without(Excuse.ACTION, page)
    for gpu in truth.gpus:
        allowed = truth.verdicts.allowed(page, gpu).union(() if gpu in well else STATES)
        for reason, action in page.actions(gpu).items():
            if reason not in allowed:
                yield f"GPU {gpu} has {reason}, which it never earned or a repair has ended"
            elif action != RULES[reason].action:
                yield f"GPU {gpu} has {action} for {reason}, and not {RULES[reason].action}"


def no_verdict_lost(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for gpu in truth.gpus:
        for earned in truth.verdicts.required(page, gpu):
            if not earned.is_on(page, gpu):
                level = page.level(gpu, RULES[earned.reason].check)
                seen = f"it has {page.actions(gpu)}, and that check is at {level}"
                yield f"nothing has ended {earned.reason} on GPU {gpu}, but {seen}"


def every_gap_is_explained(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for gpu in truth.gpus if page.driver == "up" else ():
        named = {each.labels["field"] for each in page.of(gpu, "nvml_gpu_field_unavailable")}
        if page.state(gpu) not in NOT_FAULTS and (silent := set(page.missing(gpu)) - named):
            yield f"GPU {gpu} ({page.state(gpu)}) lacks {sorted(silent)}, and no series says why"


def pods_are_right(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for gpu in truth.without(Excuse.GAP, page):
        assignment = truth.assignments.get(gpu)
        if assignment and assignment.since <= page.sent and page.pods(gpu) - {assignment.pod}:
            yield f"{assignment.pod} holds GPU {gpu}, not {page.pods(gpu)}"
    long_ago = page.sent - LINGER_SECONDS - _LINGER_MARGIN_SECONDS
    for sample in page.all:
        if pod := sample.labels.get("pod"):
            if truth.pod_gpus.get(pod) != sample.device.gpu:
                yield f"that pod never had that GPU: {sample}"
            elif truth.pod_ends.get(pod, math.inf) < long_ago:
                yield f"that pod is long gone: {sample}"


def counters_never_go_back(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    """Check across gaps too, since only a restart or a reset begins a counter again."""
    for sample in page.all:
        if page.types[sample.name] == "counter":
            last = truth.counters[sample.labels.get("gpu"), sample.name]
            series = tuple(sample.labels.items())
            before, last[series] = last.get(series, 0), sample.value
            if sample.value < before:
                yield f"it was {before}: {sample}"


INVARIANTS: tuple[Callable[[TimedScrape, GroundTruth], Iterator[str]], ...] = (
    nothing_invented,
    nothing_stale,
    no_xid_invented,
    identities_hold,
    no_gap_on_a_well_gpu,
    a_well_engine_is_up,
    the_engine_is_only_read,
    only_the_faulty_are_blamed,
    no_verdict_invented,
    no_verdict_lost,
    every_gap_is_explained,
    pods_are_right,
    counters_never_go_back,
)


def breaches(page: TimedScrape, truth: GroundTruth) -> Iterator[str]:
    for invariant in INVARIANTS:
        yield from (f"{invariant.__name__}: {problem}" for problem in invariant(page, truth))
