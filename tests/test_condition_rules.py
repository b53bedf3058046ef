"""What the Node's conditions and Events say, from snapshots alone."""

import re

import pytest

from exporter.conditions import events, rules, words
from exporter.conditions.rules import REBOOT, REPAIR, RESET
from exporter.health import advice
from exporter.kube.node import NodeStatus, PodName
from exporter.model.gpus import DriverError, DriverFault, Identity, State, Status
from exporter.model.snapshot import EventCounts, GpuSnapshot, Snapshot, Xid, XidCount
from exporter.model.verdicts import PASS, Action, Happening, JournalEntry, Level, Verdict
from exporter.model.workloads import Holding, Slot, Workload, WorkloadReport
from tests.harness import ROOT
from tools.harness.nodes import bus_id

STARTED = 1000.0


def failure(reason, action=Action.RESET_GPU):
    return Verdict(Level.FAIL, reason, f"it has {reason}", action)


XID_119, ECC = failure("xid_119"), failure("uncorrectable_ecc")
REMAP = failure("row_remap_failed", Action.CONTACT_SUPPORT)
PENDING = Verdict(Level.WARN, "row_remap_pending", "a row is pending", Action.RESET_GPU)


def gpu(*verdicts, number=0, state=State.OK, xids=None, **more):
    health = {"reachable": PASS} if state is State.OK else {}
    health |= {verdict.reason: verdict for verdict in verdicts}
    counts = {xid: XidCount(times, 0.0) for xid, times in (xids or {}).items()}
    identity = Identity(number, bus_id(number), f"GPU-{number}")
    return GpuSnapshot(identity, Status(state), EventCounts(counts, {}, {}, {}), health, **more)


def node(*gpus, fault=None, pods=None):
    holdings = {
        slot: (Holding(Workload.of_pod("ml", name, "main")),) for slot, name in (pods or {}).items()
    }
    trouble = fault and DriverFault(fault)
    return Snapshot(trouble, gpus, ready=True, workloads=WorkloadReport(holdings))


WELL, STARTING = node(gpu()), node(fault=DriverError.STARTING)


def said(conditions):
    return {each.type: (each.status, each.reason) for each in conditions}


def raised(snapshot):
    return {c.type: c.reason for c in rules.judge(snapshot, "first") if c.status == "True"}


def written(snapshot):
    return NodeStatus(boot_id="first").having(rules.judge(snapshot, "first"), STARTED)


def after_restart(before, snapshot, boot_id="first", starting=False):
    status = written(before)._replace(boot_id=boot_id)
    return rules.reconcile(snapshot, status, rules.TYPES, starting=starting)[0]


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([XID_119], {RESET: "Xid119"}),
        ([failure("xid_79", Action.REBOOT_NODE)], {REBOOT: "Xid79"}),
        ([failure("fabric_not_ready", Action.RESTART_FABRIC_MANAGER)], {REBOOT: "FabricNotReady"}),
        ([ECC, REMAP], {REPAIR: "RowRemapFailed"}),
        ([PENDING], {}),
        ([failure("driver_hung", Action.NONE)], {}),
        ([ECC, REMAP._replace(level=Level.WARN)], {RESET: "UncorrectableEcc"}),
    ],
)
def test_only_a_gpus_gravest_failure_raises_a_condition(verdicts, expected):
    assert raised(node(gpu(*verdicts))) == expected


def test_each_gpu_counts_and_the_words_are_the_advice():
    sick = node(gpu(XID_119), gpu(REMAP, number=1), gpu(ECC, number=2))
    assert raised(sick) == {RESET: "Xid119", REPAIR: "RowRemapFailed"}
    message = written(sick).conditions[RESET].message
    assert advice.sentence(advice.on(sick.gpus[0])) in message
    assert message.endswith(f"Also GPU 2 ({bus_id(2)}): uncorrectable_ecc. [boot first]")


def test_a_long_message_is_cut_and_keeps_its_steps():
    journal = (JournalEntry(Happening.FAULT, 0, ("xid_119",), ("é" * 200,) * 8),)
    wordy = XID_119._replace(message="°" * 5000)
    sick = node(*(gpu(wordy, number=n, journal=journal) for n in range(64)))
    message = written(sick).conditions[RESET].message
    assert len(message.encode()) < 2100
    assert advice.on(sick.gpus[0]).steps in message
    assert message.endswith("[boot first]")


@pytest.mark.parametrize(
    ("snapshot", "reason"),
    [
        (STARTING, "Starting"),
        (node(), "NoGpus"),
        (node(fault=DriverError.UNWATCHED), "Unwatched"),
        (node(fault=DriverError.LIBRARY_NOT_FOUND), "DriverDown"),
        (node(fault=DriverError.RELEASED), "Released"),
        (node(gpu(), gpu(number=1, state=State.UNWATCHED)), "GpuNotRead"),
        (node(gpu(waiting=("fabric",))), "ChecksPending"),
    ],
)
def test_our_own_outage_or_no_gpu_is_neither_sick_nor_well(snapshot, reason):
    conditions = rules.judge(snapshot, "first")
    assert set(said([*conditions, rules.for_eks(conditions)]).values()) == {("Unknown", reason)}
    assert f"`{reason}`" in (ROOT / "docs/draining.md").read_text()


def test_a_fault_stands_through_a_release():
    released = node(gpu(XID_119, state=State.RELEASED), fault=DriverError.RELEASED)
    assert written(released).conditions[RESET] == written(node(gpu(XID_119))).conditions[RESET]


def test_a_new_reason_does_not_move_the_transition_time():
    status = written(node(gpu(ECC))).having(rules.judge(node(gpu(ECC, XID_119)), ""), 2000.0)
    assert (status.conditions[RESET].reason, status.transitions[RESET]) == ("Xid119", STARTED)
    status = status.having(rules.judge(WELL, ""), 3000.0)
    assert status.transitions == {RESET: 3000.0, REBOOT: STARTED, REPAIR: STARTED}


def test_a_restart_changes_nothing_but_a_long_start_is_unknown():
    assert after_restart(WELL, STARTING, starting=True) == rules.judge(WELL, "first")
    assert said(after_restart(WELL, STARTING))[RESET] == ("Unknown", "Starting")
    assert said(after_restart(WELL, node(), starting=True))[RESET] == ("Unknown", "NoGpus")


def having_had(kind, time=STARTED + 1, reasons=(), number=0):
    return node(gpu(number=number, journal=(JournalEntry(kind, time, reasons),)))


@pytest.mark.parametrize(
    ("fault", "now", "boot_id", "status"),
    [
        (XID_119, STARTING, "first", "True"),
        (ECC, STARTING, "first", "True"),
        (ECC, node(fault=DriverError.DRIVER_NOT_LOADED), "first", "True"),
        (XID_119, WELL, "first", "True"),
        (XID_119, having_had(Happening.RESET, time=STARTED - 1), "first", "True"),
        (XID_119, having_had(Happening.RESET, number=1), "first", "True"),
        (XID_119, STARTING, "second", "Unknown"),
        (XID_119, WELL, "second", "False"),
        (ECC, WELL, "first", "False"),
        (XID_119, having_had(Happening.RESET), "first", "False"),
        (XID_119, having_had(Happening.CLEAR), "first", "False"),
        (XID_119, having_had(Happening.FAULT, reasons=("xid_119",)), "first", "False"),
    ],
)
def test_an_earlier_exporters_true_ends_only_on_evidence(fault, now, boot_id, status):
    assert said(after_restart(node(gpu(fault)), now, boot_id))[RESET][0] == status


def test_another_gpus_passing_fault_does_not_end_an_earlier_exporters_true():
    status, inherited = written(node(gpu(XID_119), gpu(number=1))), rules.TYPES
    for other in (gpu(ECC, number=1), gpu(number=1)):
        conditions, inherited = rules.reconcile(
            node(gpu(), other), status, inherited, starting=False
        )
        status = status.having(conditions, STARTED)
    assert said(conditions)[RESET] == ("True", "Xid119")


def test_each_gpu_that_an_earlier_exporters_true_names_must_be_mended():
    before = node(gpu(ECC), gpu(XID_119, number=1))
    assert said(after_restart(before, node(gpu(), gpu(number=1))))[RESET][0] == "True"


def test_a_reset_does_not_end_an_earlier_exporters_call_for_repair():
    before = node(gpu(failure("xid_64", Action.CONTACT_SUPPORT)))
    assert said(after_restart(before, having_had(Happening.RESET)))[REPAIR] == ("True", "Xid64")


def test_our_own_true_does_not_outlive_its_fault():
    sick = node(gpu(XID_119))
    _, inherited = rules.reconcile(sick, written(sick), rules.TYPES, starting=True)
    conditions, _ = rules.reconcile(WELL, written(sick), inherited, starting=True)
    assert said(conditions)[RESET] == ("False", "NoGpuFault")


@pytest.mark.parametrize(
    ("verdicts", "status", "reason"),
    [
        ([PENDING], "True", "NoGpuFault"),
        ([XID_119], "False", "NvidiaXID119Error"),
        ([ECC], "False", "NvidiaDoubleBitError"),
        ([failure("nvlink_down")], "False", "NvidiaNVLinkError"),
        ([ECC, failure("gpu_missing", Action.REBOOT_NODE)], "False", "NvidiaDeviceCountMismatch"),
        ([failure("repeated_xid_79", Action.CONTACT_SUPPORT)], "False", "RepeatedXid79"),
    ],
)
def test_eks_gets_its_own_reasons_and_polarity(verdicts, status, reason):
    snapshot = node(*(gpu(verdict, number=n) for n, verdict in enumerate(verdicts)))
    assert rules.for_eks(rules.judge(snapshot, ""))[:3] == (rules.EKS, status, reason)


def test_the_manual_has_the_reason_of_each_failure_in_the_checks():
    source = "".join(path.read_text() for path in (ROOT / "exporter/health").glob("*.py"))
    reasons = set(re.findall(r'Level\.FAIL,\s+"(\w+)"', source)) - {"driver_crashed"}  # no action
    page = (ROOT / "docs/draining.md").read_text()
    assert reasons
    assert [reason for reason in reasons if f"`{words.camel_case(reason)}`" not in page] == []


@pytest.fixture
def found():
    finder = events.EventFinder(STARTED)
    return lambda snapshot, now=0.0: finder.after(snapshot, now, STARTED + now)


def reasons(some):
    return [event.reason for event in some]


def test_a_fault_and_its_end_are_each_told_once_to_the_node_and_the_gpus_pods(found):
    pods = {Slot(0): "train", Slot(1): "other"}
    journal = (JournalEntry(Happening.FAULT, STARTED, ("xid_119",), ("kubernetes hr/secret",)),)
    sick = gpu(XID_119, journal=journal, xids={Xid(119, None, "critical"): 1})
    on_node, on_pod = found(node(sick, pods=pods))
    assert on_node[:3] == ("Warning", "GpuFailed", words.about(sick.identity, advice.on(sick)))
    assert (on_node.pod, on_pod.pod) == (None, PodName("ml", "train"))
    assert ("hr/secret" in on_node.message, "hr/secret" in on_pod.message) == (True, False)
    assert found(node(sick, pods=pods)) == []

    journal += (JournalEntry(Happening.RESET, STARTED + 5, ("xid_119",)),)
    mended = node(sick._replace(health={"reachable": PASS}, journal=journal), pods=pods)
    on_node, on_pod = found(mended)
    assert (on_node.type, on_node.reason, on_pod.pod.name) == ("Normal", "GpuRecovered", "train")
    assert "xid_119 is over, after a reset at" in on_node.message
    assert found(mended) == []


def test_a_remembered_fault_is_no_news_but_its_end_and_its_return_are(found):
    sick = node(gpu(XID_119, journal=(JournalEntry(Happening.FAULT, STARTED - 9, ("xid_119",)),)))
    assert found(STARTING) + found(sick) + found(sick) == []
    assert reasons(found(WELL) + found(sick)) == ["GpuRecovered", "GpuFailed"]


def test_a_reboot_that_has_ended_a_fault_is_told_once(found):
    mended = having_had(Happening.REBOOT, reasons=("xid_79",))
    [event] = found(mended) + found(mended)
    assert "xid_79 is over, after a reboot" in event.message


def test_a_gpu_that_is_not_read_has_not_recovered(found):
    assert reasons(found(node(gpu(PENDING)))) == ["GpuWarning"]
    assert found(node(gpu(state=State.RELEASED), fault=DriverError.RELEASED)) == []


def test_an_xid_storm_is_not_an_event_storm(found):
    def storm(codes):
        counts = ({Xid(code, None, "warning"): n for code in codes} for n in range(1, 200))
        return [
            event for now, xids in enumerate(counts) for event in found(node(gpu(xids=xids)), now)
        ]

    assert reasons(storm([13])) == ["GpuXid"]
    assert len(storm(range(200, 230))) == events.MOST_XIDS - 1
    assert reasons(found(node(gpu(XID_119)), 200)) == ["GpuFailed"]
    later = node(gpu(XID_119, xids={Xid(13, None, "warning"): 500}))
    assert reasons(found(later, events.WINDOW_SECONDS + 1)) == ["GpuXid"]


def test_an_xid_on_a_mig_instance_goes_to_that_instances_pod(found):
    pods = {Slot(0, 1): "guilty", Slot(0, 2): "bystander"}
    told = found(node(gpu(xids={Xid(31, 1, "warning"): 1}), pods=pods))
    assert [event.pod for event in told] == [None, PodName("ml", "guilty")]


def test_a_flapping_warning_is_limited_hides_no_failure_and_is_told_in_the_end(found):
    warned = node(gpu(PENDING))
    told = [event for now in range(100) for event in found(WELL, now) + found(warned, now)]
    assert reasons(told) == ["GpuWarning", "GpuRecovered"] * events.MOST_OF_A_KIND
    assert reasons(found(node(gpu(ECC)), 101)) == ["GpuFailed"]
    assert found(warned, 102) == []
    assert reasons(found(warned, events.WINDOW_SECONDS + 5)) == ["GpuWarning"]
