"""Stories for promtool about jobs that span nodes, and each NvmlJobStalled that they cause."""

from typing import NamedTuple

TRAIN = {"scheduler": "kubernetes", "namespace": "ml", "job_kind": "JobSet", "job_name": "train"}
SLURM = {"scheduler": "slurm", "job_kind": "slurm", "job_name": "48213"}
SERVER = TRAIN | {"job_kind": "LeaderWorkerSet"}
MINUTES = 40

# What a rank can be doing, and which of its counters then grow beside its GPU-seconds.
GROWS = {
    "working": (),
    "stalled": ("stalled",),
    "idle": ("idle",),
    "saving": ("idle",),  # and moving data over PCIe
    "unknown": ("unknown",),
    "lost": ("unknown",),  # and its GPU is down
    "sharing": (),  # and running nothing, on a GPU that another keeps busy
    "unscraped": (),
    "restarting": (),  # its exporter, whose counters begin again
    "ended": (),
}


class Rank(NamedTuple):
    """One workload on one GPU. From each minute in `does` it does that, and works before them."""

    node: str
    gpu: int
    does: dict
    job: dict = TRAIN
    device: tuple = ()  # more labels
    share: float = 1.0
    pod: str = "pod"

    def doing(self, t):
        return ["working", *(what for minute, what in self.does.items() if minute <= t)][-1]

    def serves(self, t):
        now, past = self.doing(t), [self.doing(n / 2) for n in range(int(2 * t))]
        if now in ("unscraped", "restarting") or past[-10:] == ["ended"] * 10:
            return
        while "restarting" in past:
            past = past[past.index("restarting") + 1 :]
        node = {"target_instance": f"{self.node}:9400", "target_zone": self.node}
        gpu = node | {"Hostname": self.node, "gpu": str(self.gpu), "UUID": f"{self.node}{self.gpu}"}
        of_job = {name: value for name, value in self.job.items() if name.startswith("job_")}
        who = gpu | dict(self.device) | dict(self.job.items() - of_job.items())
        who["workload"] = f"{self.pod}-{self.node}"

        def seconds(counter):
            return 30 * self.share * sum(counter in GROWS[what] for what in past)

        held = 30 * self.share * sum(what != "ended" for what in past)
        yield "nvml_gpu_up", gpu, int(now != "lost")
        yield "DCGM_FI_PROF_PCIE_TX_BYTES", gpu, 2e9 if now == "saving" else 3e5
        yield "nvml_workload_job_info", who | of_job | {"team": "vision"}, 1
        yield "nvml_workload_gpu_seconds_total", who, held
        yield "nvml_workload_stalled_seconds_total", who, seconds("stalled")
        yield "nvml_workload_idle_seconds_total", who, seconds("idle")
        if seconds("unknown"):
            yield (
                "nvml_workload_unknown_seconds_total",
                who | {"of": "activity"},
                seconds("unknown"),
            )
        if now != "ended":
            yield "nvml_workload_info", who, 1
            is_quiet = now in ("idle", "saving", "sharing")
            yield "nvml_workload_sm_utilization_ratio", who, int(not is_quiet)


class Story(NamedTuple):
    name: str
    ranks: list
    pages: tuple = ()  # the labels of each alert, which fires once and lasts
    says: str = ""

    def serves(self, t):
        return [series for rank in self.ranks for series in rank.serves(t)]


def job(most, last=None, **settings):
    """Two ranks on the node a, and on the node b one that may do otherwise."""
    first = [Rank("a", gpu, most, **settings) for gpu in (0, 1)]
    return [*first, Rank("b", 0, most if last is None else last, **settings)]


def elsewhere(ranks):
    return [rank._replace(gpu=rank.gpu + 4) for rank in ranks]


def spinning(count, *suspects):
    told = "".join(f" Suspect: {suspect}." for suspect in suspects)
    return f"{count} of its GPUs are busy without progress, and none is seen working.{told}"


HANGS = {10: "stalled"}
IS_IDLE, IS_GONE = "GPU 0 on b is idle", "GPU 0 on b has left the job or does not answer"
OTHER_NAMESPACE = TRAIN | {"namespace": "search"}
QUOTED = TRAIN | {"job_name": 'a"} or {{ .x }} \\'}
POD = TRAIN | {"job_kind": "Pod"}
ALONE = " It was judged alone. If it is one rank of a job, it may be waiting for another."
MIG = {"device": (("GPU_I_ID", "3"),), "share": 1 / 7}

STORIES = [
    Story("a dead rank", job(HANGS, {10: "idle"}), (TRAIN,), spinning(2, IS_IDLE)),
    Story("every rank spins", job(HANGS), (TRAIN,), spinning(3)),
    Story("under Slurm", job(HANGS, {10: "idle"}, job=SLURM), (SLURM,), spinning(2, IS_IDLE)),
    Story("an odd name", job(HANGS, {10: "idle"}, job=QUOTED), (QUOTED,), spinning(2, IS_IDLE)),
    Story(
        "on MIG", job(HANGS, {10: "idle"}, **MIG), (TRAIN,), spinning(2, "GPU 0 MIG 3 on b is idle")
    ),
    Story("a GPU is lost", job(HANGS, {10: "lost"}), (TRAIN,), spinning(2, IS_GONE)),
    Story("a node dies", job(HANGS, {10: "unscraped"}), (TRAIN,), spinning(2, IS_GONE)),
    Story("a rank exits", job(HANGS, {10: "ended"}), (TRAIN,), spinning(2, IS_GONE)),
    Story("a rank left long before", job({16: "stalled"}, {2: "ended"}), (TRAIN,), spinning(2)),
    Story(
        "a scrape fails while it fires",
        job(HANGS, {10: "idle", 32: "unscraped", 33: "idle"}),
        (TRAIN,),
        spinning(2, IS_IDLE),
    ),
    Story(
        "a reading is late during the wait",
        job(HANGS, {10: "idle", 20: "unknown", 21: "idle", 26: "unknown", 26.5: "idle"}),
        (TRAIN,),
        spinning(2, IS_IDLE),
    ),
    Story(
        "the dead rank shares a GPU",
        [*job(HANGS), Rank("b", 0, {10: "sharing"}, pod="dead")],
        (TRAIN,),
        spinning(2, IS_IDLE),
    ),
    Story("a pod whose job is not known", job(HANGS, job=POD)[:2], (POD,), spinning(2) + ALONE),
    Story(
        "a sidecar has a context and no time",
        [*job(HANGS), Rank("b", 0, {}, share=0, pod="sidecar")],
        (TRAIN,),
        spinning(3),
    ),
    Story(
        "its namesake in another namespace works",
        [*job(HANGS, {10: "idle"}), *elsewhere(job({}, job=OTHER_NAMESPACE))],
        (TRAIN,),
        spinning(2, IS_IDLE),
    ),
    Story(
        "one namesake evaluates, and the other is idle",
        [*job(HANGS, {}), *elsewhere(job({10: "idle"}, job=OTHER_NAMESPACE))],
    ),
    Story("healthy", job({})),
    Story("a short checkpoint", job({10: "stalled", 22: "working"}, {10: "idle", 22: "working"})),
    Story("a long checkpoint", job(HANGS, {10: "saving"})),
    Story("checkpoints in a row", job({2: "stalled", 14: "working", 15: "stalled", 27: "working"})),
    Story("compilation before any work", job({0: "idle", 30: "working"})),
    Story(
        "one rank compiles again", job({5: "stalled", 19: "working"}, {5: "idle", 19: "working"})
    ),
    Story("evaluation on one rank", job(HANGS, {})),
    Story(
        "a sharer waits for one that works",
        [*job(HANGS, {}), Rank("b", 0, {0: "sharing"}, pod="x")],
    ),
    Story("wholly idle", job({10: "idle"})),
    Story("idle, and a node dies", job({10: "idle"}, {10: "unscraped"})),
    Story("one GPU answers, but its activity is unknown", job(HANGS, {10: "unknown"})),
    Story("every GPU is lost", job({10: "lost"})),
    Story("a server idles", job({10: "idle"}, job=SERVER)),
    Story("a server spins between requests", job(HANGS, {10: "idle"}, job=SERVER)),
    Story("it stalls and then ends", job({10: "stalled", 25: "ended"})),
    Story("the exporters restart", job({10: "restarting", 11: "working"})),
    Story("the evaluating rank's exporter restarts", job(HANGS, {15: "restarting", 17: "working"})),
]
