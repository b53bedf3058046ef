"""A job that only spins is told from one that works, and what is unknown is said to be."""

import pytest

from exporter.model.sources import ERROR, FROM_ENGINE, UNSUPPORTED, UTILIZATION, Call, Gpm, Reason
from exporter.model.workloads import Allocation, Holding, Slot, Workload
from exporter.workloads import progress
from exporter.workloads.ledger import Ledger, Period
from tests.harness import Node

JOB, OTHER = Workload("slurm", "1"), Workload("slurm", "2")
GPU = Slot(0)
HELD, STALLED = "nvml_workload_gpu_seconds_total", "nvml_workload_stalled_seconds_total"
SM, TENSOR = "nvml_workload_sm_active_seconds_total", "nvml_workload_tensor_active_seconds_total"
UNKNOWN = "nvml_workload_unknown_seconds_total"
METRICS = {
    "busy": "GRAPHICS_UTIL",
    "sm": "SM_UTIL",
    "tensor": "ANY_TENSOR_UTIL",
    "dram": "DRAM_BW_UTIL",
    "fp64": "FP64_UTIL",
    "pcie": "PCIE_TX_PER_SEC",
    "nvlink": "NVLINK_TOTAL_RX_PER_SEC",
}


def counted(watts, **values):
    """A period on a GPU with profiling counters, in percent and in MiB a second."""
    quiet = {source: 0.0 for source in progress.SOURCES if isinstance(source, Gpm)}
    given = {Gpm(f"GPM_METRIC_{METRICS[k]}"): v for k, v in ({"busy": 100} | values).items()}
    return watts, quiet | given


def sampled(watts, memory, gpu=100, counters=UNSUPPORTED):
    """A period on a GPU without them."""
    absent = {source: counters for source in progress.SOURCES if isinstance(source, Gpm)}
    return watts, absent | {UTILIZATION: {"gpu": gpu, "memory": memory}}


TRAINS, SPINS = counted(650, sm=90, tensor=60, dram=30, nvlink=9000), counted(125, sm=12, pcie=20)
TRAINED, TRAINED_A100 = [TRAINS] * 3, [sampled(390, 45)] * 3
LIGHT, LIMITED = counted(154, sm=14, tensor=10), {Call("EnforcedPowerLimit"): 700_000}
# What came before, the period that is judged, and whether that is stalled. None is unknown.
STORIES = {
    "a hung collective": (TRAINED, SPINS, True),
    "a light job that hangs": ([counted(250, sm=40, tensor=8)] * 3, SPINS, True),
    "a hang after a long, light evaluation": (TRAINED + [LIGHT] * 40, SPINS, True),
    "a hang of a job that never drew much": ([LIGHT] * 3, (125, SPINS[1] | LIMITED), True),
    "drawing as much as its light work did": ([LIGHT] * 3, (180, SPINS[1] | LIMITED), False),
    "a light code that goes on as before": (
        [counted(150, sm=31)] * 3,
        (150, counted(150, sm=24)[1] | LIMITED),
        False,
    ),
    "compute-bound long after a heavy start, without counters": (
        [sampled(390, 45)] + [sampled(190, 6)] * 40,
        sampled(190, 1),
        False,
    ),
    "hung without counters": (TRAINED_A100, sampled(95, 0), True),
    "hung while the engine is down": (
        TRAINED_A100,
        sampled(95, 0, counters=FROM_ENGINE[Reason.ERROR]),
        True,
    ),
    "waiting while another rank compiles, before the first step": ([], SPINS, None),
    "waiting after loading its weights": ([counted(150, pcie=9000, dram=2)] * 3, SPINS, None),
    "one moment of work": ([TRAINS], SPINS, None),
    "compiling again": (TRAINED, counted(110, busy=0), False),
    "copying a checkpoint out": (TRAINED, counted(130, sm=5, pcie=4000), False),
    "gathering a checkpoint": (TRAINED, counted(140, sm=15, nvlink=2000), False),
    "evaluation in small batches": (TRAINED, counted(170, sm=15, tensor=1.5, dram=0.8), False),
    "a memory-bound code": (TRAINED, counted(240, sm=20, dram=70), False),
    "a code without tensor work": (TRAINED, counted(300, sm=95), False),
    "a small code in double precision": (TRAINED, counted(140, sm=10, fp64=6), False),
    "a server that waits": (TRAINED, counted(115, busy=0.2), False),
    "a server that polls": (TRAINED, counted(120, busy=60, sm=1), False),
    "drawing much, whatever the counters say": (TRAINED, counted(520, sm=12), False),
    "memory-bound, without counters": (TRAINED_A100, sampled(170, 80), False),
    "compute-bound, without counters": (TRAINED_A100, sampled(280, 0), False),
    "a quiet last second of a busy period": (TRAINED_A100, sampled(380, 0), False),
    "a counter fails": (TRAINED, counted(125, tensor=ERROR), None),
    "traffic cannot be read": (TRAINED, counted(125, pcie=ERROR), None),
    "the card has no NVLink": (TRAINED, counted(125, nvlink=UNSUPPORTED), True),
    "energy cannot be read": (TRAINED_A100, sampled(None, 0), None),
    "an impossible utilisation": (TRAINED_A100, sampled(95, 0, gpu=808334905), None),
}


def bill(ledger, periods, *holdings):
    held = {GPU: holdings}
    for watts, answers in periods:
        ledger.update(held, {0}, 0)
        work = {GPU: progress.work_of(answers, is_instance=False)}
        ledger.bill(held, held, Period(30.0, watts and 30.0 * watts, {}, work))
    return ledger.accounts


def holding(workload, **usage):
    return Holding(workload, (Allocation(workload, "id"),), idle=False, **usage)


@pytest.mark.parametrize(("before", "period", "stalled"), STORIES.values(), ids=STORIES)
def test_only_spinning_after_work_is_stalled(before, period, stalled):
    account = bill(Ledger(), [*before, period], holding(JOB))[GPU, JOB]
    expected = {True: (30, 0), False: (0, 0), None: (0, 30)}[stalled]
    assert (account.stalled_seconds, account.without_activity) == expected


def test_a_sharer_that_runs_nothing_is_not_stalled_and_a_namesake_starts_afresh():
    ledger, sharers = Ledger(), (holding(JOB, sm_ratio=1.0), holding(OTHER, sm_ratio=0.0))
    accounts = bill(ledger, [*TRAINED, SPINS, SPINS], *sharers)
    assert [accounts[GPU, who].stalled_seconds for who in (JOB, OTHER)] == [30, 0]
    assert ledger.spells == {(GPU, JOB): (True, 60)}

    ledger.update({}, {0}, 0)
    assert bill(ledger, [SPINS], holding(JOB))[GPU, JOB].stalled_seconds == 30


def test_activity_above_100_percent_gives_no_more_than_the_device():
    account = bill(Ledger(), [counted(600, sm=130, tensor=50)], holding(JOB))[GPU, JOB]
    assert (account.sm_seconds, account.tensor_seconds) == (30, 15)


@pytest.mark.parametrize("has_engine", [False, True])
def test_a_hang_is_seen_on_each_kind_of_gpu(start, tmp_path, has_engine):
    node = Node(tmp_path / "node.toml", gpus=5, **({"engine": {}} if has_engine else {}))
    for gpu, card in enumerate(("h100", "a100-80gb", "t4", "a100-80gb", "h100")):
        process = {"pid": 100 + gpu, "owner": {"scheduler": "slurm", "workload": str(gpu)}}
        node.change_gpu(gpu, card=card, processes=[process | ({"mig": 0} if gpu == 3 else {})])
    node.change_gpu(3, mig=[{"instance": 2, "slices": 3, "memory_mib": 40192, "load": 1.0}])
    exporter = start("--simulate", node, "--workloads")

    def each(page, name, more_than=0.0, **want):
        return {gpu for gpu, value in page.by_gpu(name, **want).items() if value > more_than}

    profiled = {0, 1, 2, 3, 4} if has_engine else {0, 4}
    page = exporter.until(
        lambda page: len(each(page, HELD, 1)) == 5 and each(page, SM, 0.5) == profiled,
        always=lambda page: not each(page, STALLED),
    )
    known = page.value(HELD, gpu=0) - (page.value(UNKNOWN, gpu=0, of="profiling") or 0)
    assert page.value(SM, gpu=0) == pytest.approx(0.965 * known, abs=0.002)
    assert page.value(TENSOR, gpu=0) == pytest.approx(0.7125 * known, abs=0.002)
    if not has_engine:
        assert page.value(UNKNOWN, gpu=1, of="profiling") == page.value(HELD, gpu=1)
        assert page.value(UNKNOWN, gpu=3, of="activity") == page.value(HELD, gpu=3)

    node.suffer(*({"kind": "stall", "gpu": gpu} for gpu in range(4)))
    hung = {0, 1, 2, 3} if has_engine else {0, 1, 2}
    page = exporter.until(lambda page: each(page, STALLED, 0.3) >= hung)
    assert each(page, STALLED) == hung
    assert {value for _, value in page.select("nvml_gpu_health")} == {0}


def test_the_time_of_a_lost_gpu_is_unknown(start, node):
    node.change_gpu(0, held_by=[{"scheduler": "slurm", "workload": "1"}])
    exporter = start("--simulate", node, "--workloads")
    exporter.until(lambda page: page.value(SM))
    node.suffer({"kind": "lost", "gpu": 0})
    page = exporter.until(lambda page: len(page.select(UNKNOWN)) == 3)
    assert page.value(STALLED) == page.value("nvml_workload_idle_seconds_total") == 0
