"""The soak's checks can fail, each for its own reason. `make soak-short` runs the soak itself."""

import itertools

import pytest

from exporter.fields.field import MIB
from tools.harness.nodes import bus_id
from tools.soak import invariants, schedule, trends, values
from tools.soak.faults import KINDS, Resource
from tools.soak.page import TimedScrape
from tools.soak.processes import ProcessUsage
from tools.soak.trends import Checkpoint
from tools.soak.truth import Excuse, GroundTruth, PodAssignment
from tools.soak.values import ACTIVE, ENERGY, ENGINE_CLOCK, FREE, RATE, TEMP, XID
from tools.soak.verdicts import RULES, Repair

NOW = 1000.0  # since the simulator started
GPU = f'gpu="0",UUID="{values.uuid(0)}",pci_bus_id="{bus_id(0)}"'
XIDS, STATE, ACTION = "nvml_gpu_xid_errors_total", "nvml_gpu_state", "nvml_gpu_action"
SOURCE_UP = "nvml_exporter_source_up"
HEALTH, CARD = "nvml_gpu_health", values.uuid(0)


def read_at(seconds, gpu=0):
    return values.clock_start(gpu) + round(1000 * seconds)


def energy_at(seconds):
    return values.days_of_energy(0) + round(values.milliwatts(0) * seconds)


def page(changes=(), pod="job-1", state="ok", reason="", received=NOW + 0.1, starved=False):
    """Of one GPU that is well, but for the changes. None takes a series out."""
    rule = RULES.get(reason)
    served = {n: of(values.GpuInstance(0)) for n, of in values.CONSTANTS.items()}
    served |= {ENERGY: energy_at(NOW - 1), FREE: read_at(NOW - 1), XID: 0} | dict(changes)
    lines = ["# TYPE nvml_driver_up gauge", "nvml_driver_up 1"]
    own = {
        STATE: f'state="{state}"',
        XIDS: 'xid="13"',
    }
    if rule:
        own |= {
            ACTION: f'reason="{reason}",action="{rule.action}"',
            HEALTH: f'check="{rule.check}"',
        }
        served = {ACTION: 1, HEALTH: rule.level} | served
    for name, value in ({STATE: 1} | served).items():
        if value is not None:
            labels = own.get(name, f'pod="{pod}"')
            lines += [f"# TYPE {name} {'counter' if name in (ENERGY, XIDS) else 'gauge'}"]
            lines += [f"{name}{{{GPU},{labels}}} {value}"]
    return TimedScrape("\n".join(lines) + "\n", NOW, received, [energy_at(0)], starved=starved)


@pytest.fixture
def truth():
    truth = GroundTruth(gpus=1, max_age=2.0, launched=0.0)
    truth.latest_epoch, truth.xids[0, 13] = 0.0, 5
    truth.pod_gpus = {"job-0": 0, "job-1": 0, "elsewhere": 1}
    truth.assignments[0] = PodAssignment("job-1", since=0.0)
    truth.end_fault(0, Excuse.GAP, 0.0)
    return truth


def broken(module, *args):
    return {breach.partition(":")[0] for breach in module.breaches(*args)}


GAP = {"no_gap_on_a_well_gpu", "every_gap_is_explained"}
BLAME, INVENTED, LOST = "only_the_faulty_are_blamed", "no_verdict_invented", "no_verdict_lost"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (page({XID: 13, XIDS: 5}), set()),
        (page({FREE: read_at(NOW - 2.1)}), {"nothing_stale"}),
        (page(received=NOW + 60), set()),  # we were slow, not it
        (page({FREE: read_at(NOW + 1)}), {"nothing_invented"}),
        (page({FREE: read_at(NOW - 1, gpu=1)}), {"nothing_invented"}),
        (page({TEMP: 31}), {"nothing_invented"}),  # its neighbour's
        (page({RATE: 0}), {"nothing_invented"}),
        (page({TEMP: "NaN"}), {"nothing_invented"}),
        (page({XID: 79}), {"nothing_invented"}),
        (page({XIDS: 6}), {"no_xid_invented"}),
        (page({STATE: None}), {"identities_hold", "no_gap_on_a_well_gpu"}),
        (page({TEMP: None}), GAP),
        (page(state="unwatched"), {"no_gap_on_a_well_gpu"}),
        (page(state="unwatched", starved=True), set()),
        (page(state="hung", starved=True), {BLAME}),
        (page(reason="gpu_hung"), {INVENTED}),
        (page(reason="xid_79"), {INVENTED}),
        (page(pod="job-0"), {"pods_are_right"}),
        (page(pod=""), {"pods_are_right"}),
        (page({ENERGY: energy_at(NOW - 1.5)}), {"counters_never_go_back"}),
    ],
)
def test_a_page_breaks_only_the_invariants_that_it_should(truth, later, expected):
    assert broken(invariants, page(), truth) == set()
    assert broken(invariants, later, truth) == expected


def engine_page(changes=(), age=1.0, up=1):
    measured = round((NOW - age) / values.ENGINE_TICK_SECONDS) * MIB
    source = f'# TYPE {SOURCE_UP} gauge\n{SOURCE_UP}{{source="dcgm"}} {up}\n'
    text = page({ENGINE_CLOCK: measured} | dict(changes)).text + source
    return TimedScrape(text, NOW, NOW + 0.1, [energy_at(0)])


@pytest.mark.parametrize(
    ("later", "when_well", "when_faulty"),
    [
        (engine_page(), set(), set()),
        (engine_page(age=2.3), {"nothing_stale"}, {"nothing_stale"}),
        (engine_page(age=-1), {"nothing_invented"}, {"nothing_invented"}),
        (engine_page({ACTIVE: 0}), {"nothing_invented"}, {"nothing_invented"}),
        (engine_page(up=0), {"a_well_engine_is_up"}, set()),
        (engine_page({ACTIVE: None}), GAP, {"every_gap_is_explained"}),
        (engine_page({TEMP: None}), GAP, GAP),
    ],
)
def test_an_engines_fault_excuses_only_its_own_gaps(truth, later, when_well, when_faulty):
    truth.on_engine = [0]
    assert broken(invariants, later, truth) == when_well
    truth.begin_engine_fault()
    assert broken(invariants, later, truth) == when_faulty


def test_a_command_that_acts_on_the_engines_other_clients_is_a_breach(truth):
    truth.engine_record.commands.update(["login", "watch", "values"])
    assert broken(invariants, page(), truth) == set()
    truth.engine_record.commands.update(["pause"])
    assert broken(invariants, page(), truth) == {"the_engine_is_only_read"}


def test_a_gpu_is_excused_its_gaps_until_pages_asked_for_after_its_last_fault(truth):
    gap = page(state="unwatched")
    truth.begin_fault([0, 0], Excuse.GAP)
    truth.end_fault(0, Excuse.GAP, NOW - 1)
    assert broken(invariants, gap, truth) == set()
    assert broken(invariants, page(pod="elsewhere"), truth) == {"pods_are_right"}
    truth.end_fault(0, Excuse.GAP, NOW + 0.05)
    assert broken(invariants, gap, truth) == set()
    gap.sent += 0.1
    assert broken(invariants, gap, truth) == {"no_gap_on_a_well_gpu"}


@pytest.mark.parametrize(
    ("excuse", "when_hung", "when_told_to_reset"),
    [
        (Excuse.GAP, {BLAME}, {BLAME, INVENTED}),
        (Excuse.DOWN, set(), {INVENTED}),
        (Excuse.ACTION, set(), set()),
    ],
)
def test_only_its_own_fault_earns_a_gpu_an_action(truth, excuse, when_hung, when_told_to_reset):
    truth.begin_fault([0], excuse)
    assert broken(invariants, page(state="hung"), truth) == when_hung
    assert broken(invariants, page(state="hung", reason="gpu_hung"), truth) == when_told_to_reset
    assert INVENTED in broken(invariants, page(state="hung", reason="xid_79"), truth)


def serve(truth, reason, at=NOW - 5):
    truth.verdicts.note_served(truth.verdicts.earn(CARD, reason, at), at)


def repair(truth, how, at=NOW - 2):
    truth.verdicts.end(truth.verdicts.begin_repair([CARD], how, at), at)


def with_and_without(truth, reason):
    return broken(invariants, page(reason=reason), truth), broken(invariants, page(), truth)


STANDS, EITHER, ENDED = (set(), {LOST}), (set(), set()), ({INVENTED}, set())


@pytest.mark.parametrize(
    ("reason", "how", "expected"),
    [
        ("xid_79", Repair.RESET, ENDED),
        ("xid_120", Repair.RESET, STANDS),
        ("xid_120", Repair.REBOOT, ENDED),
        ("xid_64", Repair.REBOOT, STANDS),
        ("xid_64", Repair.CLEAR, ENDED),
        ("nvlink_down", Repair.RESET, STANDS),
    ],
)
def test_a_verdict_stands_until_its_own_repair(truth, reason, how, expected):
    serve(truth, reason)
    assert with_and_without(truth, reason) == STANDS
    mended = truth.verdicts.begin_repair([CARD], how, NOW - 2)
    assert with_and_without(truth, reason) == (EITHER if expected == ENDED else STANDS)
    truth.verdicts.end(mended, NOW - 1)
    assert with_and_without(truth, reason) == expected


@pytest.mark.parametrize(("seconds", "expected"), [(0.9, EITHER), (1.1, STANDS)])
def test_a_verdict_outlives_the_exporter_once_it_has_been_served_for_a_second(
    truth, seconds, expected
):
    serve(truth, "xid_119")
    truth.verdicts.note_exit(NOW - 5 + seconds)
    assert with_and_without(truth, "xid_119") == expected


@pytest.mark.parametrize(("age", "expected"), [(590, STANDS), (605, EITHER), (620, ENDED)])
def test_a_warning_that_asks_for_no_repair_lapses(truth, age, expected):
    serve(truth, "xid_94", NOW - age)
    assert with_and_without(truth, "xid_94") == expected


def test_only_a_graver_xid_hides_another_and_a_failure_is_not_lowered_to_a_warning(truth):
    for reason in ("xid_109", "xid_64"):
        truth.verdicts.earn(CARD, reason, NOW - 5)
    serve(truth, "xid_95")
    assert broken(invariants, page(reason="xid_64"), truth) == set()
    assert broken(invariants, page(reason="xid_109"), truth) == {LOST}
    assert broken(invariants, page({HEALTH: 1}, reason="xid_95"), truth) == {LOST}


def test_a_fault_escalates_only_when_it_returns_after_two_repairs(truth):
    escalated = page(reason="repeated_xid_79")
    for at in (NOW - 9, NOW - 7):
        truth.verdicts.earn(CARD, "xid_79", at)
        repair(truth, Repair.RESET, at + 1)
        assert broken(invariants, escalated, truth) == {INVENTED}
    truth.verdicts.earn(CARD, "xid_79", NOW - 5)
    truth.verdicts.note_escalations(page(reason="repeated_xid_79", received=NOW), 0)
    repair(truth, Repair.REBOOT)
    assert with_and_without(truth, "repeated_xid_79") == STANDS
    repair(truth, Repair.CLEAR)
    truth.verdicts.earn(CARD, "xid_79", NOW - 1)
    assert with_and_without(truth, "repeated_xid_79") == ENDED


def test_a_card_that_was_replaced_may_be_named_only_until_the_new_one_is_read(truth):
    truth.replaced[0], truth.cards[0] = CARD, truth.spare_card
    assert "identities_hold" not in broken(invariants, page({ENERGY: None, FREE: None}), truth)
    assert "identities_hold" in broken(invariants, page(), truth)


def checkpoints(
    mib=lambda n: 40, descriptors=lambda n: 20, series=lambda n: 500, lines=lambda n: 90
):
    usage = ({("exporter", 1): ProcessUsage(mib(n) * MIB, descriptors(n))} for n in range(30))
    return [Checkpoint(30 * n, each, series(n), lines(n), 50) for n, each in enumerate(usage)]


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (checkpoints(mib=lambda n: 40 + min(n, 10) / 2 + n % 2), set()),
        (checkpoints(mib=lambda n: 40 + n / 3), {"flat_memory"}),
        (checkpoints(mib=lambda n: 60 if n else 40), {"bounded_memory"}),
        (checkpoints(descriptors=lambda n: 20 + n // 4), {"flat_descriptors"}),
        (checkpoints(series=lambda n: 500 + n // 20), {"flat_series"}),
        (checkpoints(lines=lambda n: 10 * n), {"flat_log_rate"}),
    ],
)
def test_growth_is_told_from_warming_up(run, expected):
    assert broken(trends, run) == expected


@pytest.mark.parametrize("size", schedule.SIZES.values(), ids=schedule.SIZES)
def test_a_seed_names_one_plan_that_has_every_kind_and_leaves_restarts_to_the_end(size):
    def plan(seed):
        first_two = itertools.islice(schedule.rounds(size, seed), 2)
        return [*first_two, *schedule.restart_rounds(size, seed)]

    assert plan(1) == plan(1) != plan(2)
    assert {step.kind for steps in plan(1) for step in steps} == KINDS.keys()
    early = itertools.chain(*itertools.islice(schedule.rounds(size, 1), 20))
    assert Resource.NODE not in {KINDS[step.kind].resource for step in early}
