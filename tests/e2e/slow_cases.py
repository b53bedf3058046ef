"""Stories for promtool about slow GPUs: on one node, and in a job of two nodes."""

from typing import NamedTuple

from tests.e2e.rule_cases import Case, action, during, gpu, node


def slowed(cause, *more):
    return lambda t: node(t, ("nvml_gpu_slow", gpu(0, cause=cause), 1), *more)


SLOW_CASES = [
    Case("a GPU without a job is slow", slowed("thermal"), ["GpuSlow 0"], 20, lasting=True),
    Case("a slow GPU recovers", during(2, 15, slowed("low_clock")), ["GpuSlow 0"], 25, ended=True),
    Case("a GPU is hot for five minutes", during(2, 7, slowed("thermal")), [], 20),
    Case(
        "a GPU is hot every other minute",
        lambda t: slowed("thermal")(t) if t % 2 < 1 else node(t),
        ["GpuSlow 0"],
        20,
    ),
    Case(
        "a slowdown that has an action raises one alert",
        slowed("power_brake", action("contact_support", "power_brake")),
        ["GpuNeedsAction 0"],
        20,
    ),
]


class Rank(NamedTuple):
    """One GPU of the job. The two causes of throttling are shares of the time."""

    clock: float = 1980
    limit: float = 700
    busy: float = 100
    power_cap: float = 0
    thermal: float = 0
    model: str = "H100"
    job: str = "llm"
    pods: int = 1
    in_mig_mode: bool = False
    has_ended: bool = False
    wakes_at: float = 0  # Until then it is idle, and at that minute its clock is still low.
    told: tuple = ()  # by its exporter


def job_of_two_nodes(changes, compat):
    """GPUs 0 to 3 are on one node, and 4 to 7 on another."""

    def serves(t):
        for number in range(8):
            rank = Rank(**changes.get(number, {}))
            labels = gpu(number % 4, modelName=rank.model, target_instance=f"node-{number // 4}")
            yield from _of_the_gpu(t, rank, labels)
            for n in range(rank.pods):
                part = {"GPU_I_ID": str(n)} if rank.in_mig_mode else {}
                pod = {"namespace": "ml", "pod": f"rank-{number}-{n}"}
                yield from _of_a_pod(t, rank, labels | part | pod, compat)

    return serves


def _of_the_gpu(t, rank, labels):
    yield "nvml_driver_up", {"target_instance": labels["target_instance"]}, 1
    yield "nvml_gpu_up", labels, 1
    yield "nvml_gpu_power_limit_watts", labels, rank.limit
    for cause in ("power_cap", "thermal"):
        seconds = 60 * t * getattr(rank, cause)
        yield "nvml_gpu_throttled_seconds_total", labels | {"cause": cause}, seconds
    for cause in rank.told:
        yield "nvml_gpu_slow", labels | {"cause": cause}, 1


def _of_a_pod(t, rank, labels, compat):
    clock = 345 if rank.wakes_at and t <= rank.wakes_at else rank.clock
    busy, is_old = 0 if t < rank.wakes_at else rank.busy, compat == "4.8"
    yield "DCGM_FI_DEV_SM_CLOCK" + ("" if is_old else "_HERTZ"), labels, clock * (is_old or 10**6)
    if not rank.in_mig_mode:
        yield "DCGM_FI_DEV_GPU_UTIL" + ("" if is_old else "_RATIO"), labels, busy / (is_old or 100)
    workload = labels | {"scheduler": "kubernetes", "workload": labels["pod"]}
    yield "nvml_workload_job_info", workload | {"job_kind": "JobSet", "job_name": rank.job}, 1
    if not rank.has_ended:
        yield "nvml_workload_info", workload, 1


def alike(gpus, **changes):
    return dict.fromkeys(gpus, changes)


ALL, SECOND_NODE = range(8), range(4, 8)
CAPPED = alike(ALL, clock=1700, power_cap=0.9)
# How the GPUs differ from healthy ones, and the cause that each slow one is named with.
JOBS = {
    "one node has a lower limit": (
        alike(SECOND_NODE, limit=400, clock=1200, power_cap=1),
        dict.fromkeys(SECOND_NODE, "power_limit"),
    ),
    "one node's clocks are locked": (
        alike(SECOND_NODE, clock=1500),
        dict.fromkeys(SECOND_NODE, "low_clock"),
    ),
    "a shared GPU has a low clock": ({5: {"clock": 1005, "pods": 3}}, {5: "low_clock"}),
    "heat comes in rare bursts": ({2: {"thermal": 0.1, "clock": 1500}}, {2: "thermal"}),
    "equal power gives a far lower clock": (
        CAPPED | {1: {"clock": 1150, "power_cap": 1}},
        {1: "low_clock"},
    ),
    "an exporter gives two causes, under MIG": (
        {6: {"told": ("pcie_width", "thermal"), "in_mig_mode": True, "pods": 2}},
        {6: "thermal"},
    ),
    "all are at the cap, with a spread": (
        {n: {"clock": 1550 + 45 * n, "power_cap": 0.9} for n in ALL},
        {},
    ),
    "all have a lower limit": (alike(ALL, limit=400, clock=1200, power_cap=1), {}),
    "the last stage has more work": ({7: {"clock": 1400, "power_cap": 1}}, {}),
    "some are idle, or wake": ({0: {"busy": 0, "clock": 345}, 1: {"wakes_at": 6}}, {}),
    "two models": (alike(SECOND_NODE, model="A100", clock=1410, limit=400), {}),
    "two jobs": (alike(SECOND_NODE, job="other", clock=1410, limit=400), {}),
    "too few are busy, though pods share them": (
        alike(ALL, busy=0) | alike((0, 1), pods=3) | {4: {"clock": 1005, "limit": 400}},
        {},
    ),
    "MIG": (alike(ALL, in_mig_mode=True, pods=2) | {3: {"in_mig_mode": True, "clock": 345}}, {}),
    "a job that has left a GPU": ({3: {"clock": 1005, "has_ended": True}}, {}),
}
