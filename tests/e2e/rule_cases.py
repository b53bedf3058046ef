"""Stories for promtool: what a node serves at each minute, and every alert that this causes."""

from collections.abc import Callable
from typing import NamedTuple

SILENT = [("up", {}, 0)]  # a target that does not answer
GONE = []  # one that is no longer a target
TRAINER = {"scheduler": "kubernetes", "workload": "train", "namespace": "ml", "pod": "train"}
REBOOT = {"action": "reboot_node", "reason": "node_wide_reboot"}


class Case(NamedTuple):
    name: str
    serves: Callable
    pages: list  # each time that an alert starts to fire: its name after "Nvml", and its GPU
    minutes: int = 40
    lasting: bool = False  # every one of those alerts is still firing at the end
    ended: bool = False  # none of them is
    says: str = ""  # the description of its only alert, at the end


def gpu(number, **labels):
    return {"gpu": str(number), "pci_bus_id": f"0:{number}", "UUID": f"GPU-{number}"} | labels


def node(t, *more, first="ok", second="ok", driver=None, named=True):
    """Two GPUs, the first of which may not have identified itself."""
    series = [("up", {}, 1), ("nvml_driver_up", {}, int(not driver)), *more]
    series += [("nvml_driver_error", {"reason": driver}, 1)] if driver else []
    for labels, state in ((gpu(0) if named else {"gpu": "0"}, first), (gpu(1), second)):
        series.append(("nvml_gpu_state", labels | {"state": state}, 1))
        if state not in ("released", "passthrough", "unwatched"):
            series.append(("nvml_gpu_up", labels, int(state == "ok")))
        if state == "ok":
            series.append(("nvml_gpu_last_success_timestamp_seconds", labels, 60 * t))
    return series


def driverless(t, reason, *more, state="starting"):
    return node(t, *more, first=state, second=state, driver=reason)


def released(t):
    return driverless(t, "released", state="released")


def restarted(story, at=20):
    """A minute away, and a minute to load the driver."""

    def serves(t):
        if at <= t < at + 2:
            return SILENT if t < at + 1 else driverless(t, "starting")
        return story(t)

    return serves


def named_host(serves, label="Hostname", name="node-a", **target):
    """The exporter's series get its host name, and `target` replaces labels of the target."""

    def labelled(t):
        for metric, labels, value in serves(t):
            host = {label: name} if metric != "up" else {}
            yield metric, labels | host | {f"target_{k}": v for k, v in target.items()}, value

    return lambda t: list(labelled(t))


def replaced(story, *, at=(20,), same_address=False, label="Hostname"):
    """At each of these minutes the pod is deleted, and its successor comes a minute later."""

    def serves(t):
        n = sum(t >= minute for minute in at)
        if any(minute <= t < minute + 1 for minute in at):
            return GONE
        address = f"10.0.0.{0 if same_address else n}:9400"
        return named_host(story, label, instance=address, pod=f"exporter-{n}")(t)

    return serves


def respelled(story):
    """The pod that comes at minute 21 has `hostname` in place of `Hostname`."""
    return lambda t: replaced(story, label="Hostname" if t < 20 else "hostname")(t)


def remembering(faults, *, since=10, restart=20, start_minutes=1, first="ok"):
    """The node shows `faults`, also while its next exporter starts. That one's counters are 0."""

    def serves(t):
        if t < since:
            return node(t, *xids(0))
        if t < restart:
            return node(t, *faults(1), first=first)
        if t < restart + 1:
            return SILENT
        if t < restart + 2:
            return driverless(t, "starting", *faults(0))
        return node(t, *faults(0), first="starting" if t < restart + 1 + start_minutes else first)

    return serves


def during(start, end, story):
    return lambda t: story(t) if start <= t < end else node(t)


def in_turn(t, *choices):
    return choices[int(2 * t) % len(choices)]


def xids(count, *, standing=False, severity="critical"):
    return [
        ("nvml_gpu_xids_by_severity_total", gpu(0, severity=severity), int(count)),
        ("nvml_gpu_health", gpu(0, check="xid"), 2 * standing),
        *[action("reset_gpu", "xid_48")] * standing,
    ]


def action(what, reason, number=0):
    return ("nvml_gpu_action", gpu(number, action=what, reason=reason), 1)


def advice(cause, steps="", jobs="", *, number=0, level=2, **labels):
    words = {"cause": cause, "steps": steps, "jobs": jobs}
    return ("nvml_gpu_advice", (labels or gpu(number)) | words, level)


def advised(story, *args, since=10, **options):
    """The same story, from an exporter that serves nvml_gpu_advice."""

    def serves(t):
        series = story(t)
        return [*series, advice(*args, **options)] if t >= since and series != SILENT else series

    return serves


def failing(name, what, reason, number=0):
    return [check(name, 2, number), action(what, reason, number)]


def bad_memory(_count=None):
    return failing("ecc", "reset_gpu", "uncorrectable_ecc")


def dead_link():
    return failing("nvlink_down", "reset_gpu", "nvlink_down")


def no_fabric(_count=None):
    fault = ("fabric", "restart_fabric_manager", "fabric_not_ready")
    return [*failing(*fault, 0), *failing(*fault, 1)]


def xid_until(end, *more, restart=99):
    """From minute 10 to `end`, the check holds an Xid. The counter keeps it until `restart`."""
    return lambda t: node(t, *xids(10 <= t < restart, standing=10 <= t < end), *more)


def xid_and_link(link_until):
    """A reset at minute 15 ends the Xid, and the link takes longer to come up."""
    return lambda t: xid_until(15, *dead_link() * (10 <= t < link_until))(t)


def standing_xid(count):
    return xids(count, standing=True)


def check(name, level, number=0):
    return ("nvml_gpu_health", gpu(number, check=name), level)


def sxid(count, *, level=2):
    """A fatal SXid is the verdict of every GPU. Only the exporter that saw it has counted it."""
    counted = [sxid_count(count, "critical")] if count else []
    verdicts = [check("nvswitch", level, n) for n in (0, 1)]
    return [*counted, *verdicts, *(action("reboot_node", "sxid_20034", n) for n in (0, 1))]


def sxid_count(count, severity):
    labels = {"pci_bus_id": "0:c1", "sxid": "20034", "severity": severity}
    return ("nvml_nvswitch_sxid_errors_total", labels, int(count))


def two_nodes(first, second, names=("node-a", "node-b")):
    a = named_host(first, name=names[0])
    b = named_host(second, name=names[1], instance="node-b:9400", pod="exporter-b")
    return lambda t: a(t) + b(t)


def offered(*flags):
    return [("nvml_gpu_allocatable", gpu(n), int(flag)) for n, flag in enumerate(flags)]


def source(name, up):
    return ("nvml_exporter_source_up", {"source": name}, int(up))


def lacks(field, reason="error"):
    if "_PROF_" in field or "_GPU_" in field:
        return ("nvml_gpu_field_unavailable", gpu(0, field=field, reason=reason), 1)
    return ("nvml_node_field_unavailable", {"field": field, "reason": reason}, 1)


def held(t, idle_minutes, number=0):
    return [
        ("nvml_workload_gpu_seconds_total", gpu(number, **TRAINER), 60 * t),
        ("nvml_workload_idle_seconds_total", gpu(number, **TRAINER), 60 * idle_minutes),
    ]


def missing(**labels):
    return [("nvml_gpu_up", labels, 0), ("nvml_gpu_action", labels | {"reason": "gpu_missing"}, 1)]


def xid_79(t, *, flag=False, until=99):
    """The Xid comes first, then the lost GPU and the driver's flag, then the kubelet's count."""
    if not 10 <= t < until:
        return node(t, *xids(t >= 10), *offered(1, 1))
    flags = [action(*REBOOT.values(), n) for n in (0, 1) if flag and t >= 11]
    state = "lost" if t >= 10.5 else "ok"
    return node(t, *xids(1, standing=True), *flags, *offered(t < 12, 1), first=state)


def read_every(minutes):
    """Readings stop for good if `minutes` outlasts the story."""
    return lambda t: node(t // minutes * minutes)


def other_target(up, job="gpus"):
    return ("up", {"instance": "other:9100", "job": job}, up)


def flapping_gpu(t):
    state = in_turn(t, "hung", "crashed", "starting")
    return node(t, first=state, named=state == "hung")


def flapping_driver(t):
    """It is up whenever a worker gets as far as answering."""
    reason = in_turn(t, "hung", "crashed", "starting", None)
    return driverless(t, reason, action("reboot_node", "driver_hung"), state="hung")


def lost(t):
    return node(t, first="lost")


def unwatched(t, *more, second="ok"):
    return node(t, *more, first="unwatched", second=second)


def cannot_fork(t, *more):
    return driverless(t, "unwatched", *more)


def restarts(count):
    return ("nvml_exporter_worker_restarts_total", gpu(0), int(count))


def killed_every(minutes, seen_at):
    """GPU 0's worker is back within seconds, so only one scrape sees that it is gone."""
    return lambda t: node(t, restarts(t // minutes), first="unwatched" if t == seen_at else "ok")


def killed_as_it_starts(t, *, alone):
    """Most scrapes see `starting`. With no other worker, the driver is starting too."""
    state = "starting" if t % 3 else "unwatched"
    return driverless(t, state, state=state) if alone else node(t, first=state)


def hung_driver(t, since=10):
    advice = [action("reboot_node", "driver_hung", n) for n in (0, 1) if t >= since + 3]
    return driverless(t, "hung", *advice, state="hung")


def in_vms(on_bus):
    pci = ("nvml_gpus", {"source": "pci"}, on_bus)
    return lambda t: driverless(t, "driver_not_loaded", pci, state="passthrough")


def without_gpus(reason, **counts):
    driver = [("nvml_driver_up", {}, 0), ("nvml_driver_error", {"reason": reason}, 1)]
    layers = [("nvml_gpus", {"source": layer}, count) for layer, count in counts.items()]
    return lambda t: [("up", {}, 1), *driver, *layers]


XID_48 = "It is not to be trusted until it is repaired. 0:0 had Xid 48. For xid_48: reset_gpu."
WHOLE_NODE = "The fault affects the whole node."
SXID = f"{WHOLE_NODE} Drain and reboot it. NVSwitch 0:c1 had SXid 20034."
ECC = (
    "It is not to be trusted until it is repaired. The check ecc fails. "
    "For uncorrectable_ecc: reset_gpu."
)
MARKUP = '{{ $labels.job }} "} or vector(1) <b>%s</b> \\ °C'

# fmt: off
CASES = [
    Case("a healthy node",
         lambda t: node(t, *xids(0), *offered(1, 1), source("kubelet", 1), source("state", 1),
                        source("node_conditions", 1), check("ecc", 0), check("fabric", 0)), []),
    Case("a healthy node's exporter restarts", restarted(node), []),

    Case("nothing was ever scraped", lambda t: [other_target(1, "node")], ["ExporterAbsent"]),
    Case("the only target leaves", during(10, 99, lambda t: GONE), ["ExporterAbsent"]),
    Case("the only target leaves for a while", during(10, 20, lambda t: GONE), []),
    Case("silent for hours", during(10, 999, lambda t: SILENT), ["ExporterDown"], 90),
    Case("silent for three minutes", during(10, 13, lambda t: SILENT), []),
    Case("a restart loop", lambda t: SILENT if t % 2 else node(t), ["ExporterDown"]),
    Case("a target of our job never answers", lambda t: node(t, other_target(0)), ["ExporterDown"]),
    Case("another job's target is down", lambda t: node(t, other_target(0, "node")), []),
    Case("a stranger in a shared job is down",
         lambda t: node(t, other_target(int(t < 10)), ("up", {"instance": "db:9187"}, 1)), []),

    Case("the driver goes", during(10, 99, lambda t: driverless(t, "unknown", *offered(0, 0))),
         ["DriverDown"]),
    Case("the driver flaps", during(10, 99, flapping_driver), ["DriverDown"]),
    Case("a restart with the driver down", restarted(lambda t: driverless(t, "crashed")),
         ["DriverDown"]),
    Case("the exporter keeps exiting on a driver error",
         lambda t: SILENT if t % 2 else driverless(t, "no_permission"), ["DriverDown"]),
    Case("a node boots", during(0, 4, lambda t: driverless(t, "driver_not_loaded")), []),
    Case("every GPU is a virtual machine's", in_vms(on_bus=2), []),
    Case("only some are", in_vms(on_bus=4), ["DriverDown"]),
    Case("a node without GPUs", without_gpus("library_not_found", pci=0, expected=0), [], 8),
    Case("it needs 8", without_gpus("library_not_found", pci=0, expected=8), ["DriverDown"], 8),
    Case("one with no library", without_gpus("library_not_found", pci=8), ["DriverDown"], 8),
    Case("its only GPU is gone", without_gpus("driver_not_loaded", pci=0), ["DriverDown"], 8),

    Case("the driver hangs", during(10, 99, hung_driver), ["DriverDown"]),
    Case("it recovers just after advising a reboot", during(10, 13.5, hung_driver), []),

    Case("a GPU is unwatched", restarted(unwatched), ["GpuUnwatched"]),
    Case("both are", lambda t: unwatched(t, second="unwatched"), ["GpuUnwatched"]),
    Case("no worker can be forked", restarted(cannot_fork), ["GpuUnwatched"]),
    Case("none can for three minutes", during(10, 13, cannot_fork), []),
    Case("one kill", killed_every(25, seen_at=25), [], 45),
    Case("a kill and a slow start", during(9, 11.5, lambda t: killed_as_it_starts(t, alone=True)),
         []),
    Case("a worker is killed again and again", lambda t: node(t) if t % 4 else unwatched(t),
         ["GpuUnwatched"]),
    Case("scrapes seldom see that it is", killed_every(2, seen_at=4), ["GpuUnwatched"]),
    Case("it is killed as it starts", lambda t: killed_as_it_starts(t, alone=False),
         ["GpuUnwatched"]),
    Case("every worker is", lambda t: killed_as_it_starts(t, alone=True), ["GpuUnwatched"]),
    Case("a lost GPU's worker is replaced often, and killed once",
         lambda t: node(t, restarts(t), first="unwatched" if t == 5 else "lost"), ["GpuDown 0"]),
    Case("a GPU is lost beside an unwatched one", lambda t: unwatched(t, second="lost"),
         ["GpuUnwatched", "GpuDown 1"]),
    Case("one flaps beside it", lambda t: unwatched(t, second=in_turn(t, "crashed", "starting")),
         ["GpuUnwatched", "GpuDown 1"]),
    Case("one is missing while no worker can be forked",
         lambda t: node(t, first="unwatched", second="missing", driver="unwatched"),
         ["GpuUnwatched", "GpuDown 1"]),
    Case("the driver crashes whenever a worker can be forked",
         lambda t: driverless(t, in_turn(t, "unwatched", "starting", "crashed")),
         ["GpuUnwatched", "DriverDown"]),

    Case("a release is left on", restarted(released), ["ReleaseLeftOn"], 65),
    Case("a release of 55 minutes", during(5, 60, released), [], 80),

    Case("a GPU is lost", during(10, 99, lost), ["GpuDown 0"]),
    Case("two are", lambda t: node(t, first="lost", second="degraded"), ["GpuDown 0", "GpuDown 1"]),
    Case("its state and its labels flap", during(10, 13, flapping_gpu), ["GpuDown 0"]),
    Case("it comes and goes", lambda t: node(t) if t % 4 == 0 else lost(t), ["GpuDown 0"]),
    Case("a restart with a GPU down", restarted(lost), ["GpuDown 0"]),
    Case("a restart with every GPU down", restarted(lambda t: node(t, first="lost", second="lost")),
         ["GpuDown 0", "GpuDown 1"]),
    Case("GPUs with no number are missing",
         lambda t: node(t, *missing(pci_bus_id="0:7"), *missing()), ["GpuDown", "GpuDown"]),
    Case("a GPU is slow to start", during(0, 1.5, lambda t: node(t, first="starting", named=False)),
         []),

    Case("Xid 79", xid_79, ["GpuDown 0"]),
    Case("Xid 79, soon mended", lambda t: xid_79(t, until=15), ["GpuDown 0"]),
    Case("Xid 79 and the reboot flag", lambda t: xid_79(t, flag=True), ["NodeNeedsReboot"]),
    Case("a restart with the reboot flag",
         restarted(lambda t: node(t, *(action(*REBOOT.values(), n) for n in (0, 1)))),
         ["NodeNeedsReboot"]),

    Case("a first critical Xid", lambda t: node(t, *xids(t >= 10, standing=t >= 10)),
         ["GpuCriticalXid 0"]),
    Case("one before the first scrape", lambda t: node(t, *xids(1, standing=True), *offered(0, 1)),
         ["GpuCriticalXid 0"]),
    Case("one that is reset at once", lambda t: node(t, *xids(t >= 10)), [], 20),
    Case("it ends 5 minutes after a reset", xid_until(13), ["GpuCriticalXid 0"], 19, ended=True),
    Case("a later restart does not bring it back", restarted(xid_until(13, restart=20)),
         ["GpuCriticalXid 0"], 25, ended=True),
    Case("it ends as soon after a reboot",
         restarted(xid_until(13, source("state", 1), restart=13), at=13), ["GpuCriticalXid 0"], 21,
         ended=True),
    Case("or a reboot and a new pod",
         replaced(xid_until(13, source("state", 1), restart=13), at=(13,)), ["GpuCriticalXid 0"],
         21, ended=True),
    Case("a restart that forgets it is no repair", restarted(xid_until(11, restart=11), at=11),
         ["GpuCriticalXid 0"], 22, lasting=True),
    Case("it comes back soon after a reset",
         lambda t: node(t, *xids((t >= 10) + (t >= 16), standing=10 <= t < 13 or t >= 16)),
         ["GpuCriticalXid 0"], 25, lasting=True),
    Case("an old one, and a restart", restarted(lambda t: node(t, *xids(t < 20))), []),
    Case("lesser Xids", lambda t: node(t, *xids(t, severity="warning")), []),

    Case("an old line in the kernel's log",
         lambda t: node(t, check("xid", 1), action("reset_gpu", "xid_48")), ["GpuNeedsAction 0"]),

    Case("an Xid outlives a restart", remembering(standing_xid), ["GpuCriticalXid 0"],
         lasting=True, says=XID_48),
    Case("and a slow start", remembering(standing_xid, start_minutes=9), ["GpuCriticalXid 0"],
         lasting=True),
    Case("and a release",
         lambda t: driverless(t, "released", *standing_xid(1), state="released")
         if 10 <= t < 30 else node(t, *standing_xid(1)), ["GpuCriticalXid 0"], lasting=True),
    Case("and two new pods", replaced(remembering(standing_xid), at=(20, 30)),
         ["GpuCriticalXid 0"], lasting=True, says=XID_48),
    Case("and a new pod that is slow to start",
         replaced(remembering(standing_xid, start_minutes=9), label="hostname"),
         ["GpuCriticalXid 0"], lasting=True, says=XID_48),
    Case("and a new pod at one address", replaced(remembering(standing_xid), same_address=True),
         ["GpuCriticalXid 0"], lasting=True),
    Case("but one whose host label changes, as with --compat, pages once more",
         respelled(remembering(standing_xid)), ["GpuCriticalXid 0"] * 2),
    Case("it comes just before the pod goes", replaced(remembering(standing_xid, since=19)),
         ["GpuCriticalXid 0"], lasting=True),
    Case("the new pod sees a reset",
         replaced(lambda t: remembering(standing_xid)(t) if t < 30 else node(t, *xids(0))),
         ["GpuCriticalXid 0"], ended=True),
    Case("the GPU is then lost",
         replaced(lambda t: remembering(standing_xid, first="ok" if t < 30 else "lost")(t)),
         ["GpuCriticalXid 0", "GpuDown 0"], lasting=True),
    Case("a lost GPU outlives its pod",
         replaced(remembering(standing_xid, first="lost", start_minutes=4)), ["GpuDown 0"],
         lasting=True,
         says="It cannot be read. 0:0 is lost. It had Xid 48. For xid_48: reset_gpu."),
    Case("so do missing ones", replaced(lambda t: node(t, *missing(pci_bus_id="0:7"), *missing())),
         ["GpuDown", "GpuDown"], lasting=True),
    Case("so does a dead driver", replaced(restarted(lambda t: driverless(t, "crashed"))),
         ["DriverDown"], lasting=True, says="No GPU can be read. The reason is crashed."),
    Case("so does the reboot flag",
         replaced(remembering(lambda n: [*standing_xid(n), action(*REBOOT.values())])),
         ["NodeNeedsReboot"], lasting=True,
         says=f"{WHOLE_NODE} Drain and reboot it. 0:0 had Xid 48."),
    Case("a healthy node's pod is replaced", replaced(restarted(node)), []),
    Case("a sick node leaves, and another falls ill",
         two_nodes(lambda t: lost(t) if t < 20 else GONE, during(21, 99, lost)),
         ["GpuDown 0", "GpuDown 0"]),
    Case("two nodes have one name", two_nodes(lost, during(20, 99, lost), ["localhost"] * 2),
         ["GpuDown 0", "GpuDown 0"], lasting=True),

    Case("a fatal SXid, and a restart", remembering(sxid), ["NodeNeedsReboot"], lasting=True,
         says=SXID),
    Case("it brings an Xid, and the pod is replaced",
         replaced(remembering(lambda n: [*sxid(n), *standing_xid(n)])), ["NodeNeedsReboot"],
         lasting=True, says=SXID.replace("NVSwitch", "0:0 had Xid 48. NVSwitch")),
    Case("an old SXid line", lambda t: node(t, *sxid(0, level=1)),
         ["GpuNeedsAction 0", "GpuNeedsAction 1"]),
    Case("lesser SXids", lambda t: node(t, sxid_count(t, "warning"), check("nvswitch", 0)), []),

    Case("an uncorrectable ECC error outlives a slow start and its pod",
         replaced(remembering(bad_memory, start_minutes=9)), ["GpuFailed 0"], lasting=True,
         says=ECC),
    Case("and a slow start in one pod", remembering(bad_memory, start_minutes=9), ["GpuFailed 0"],
         lasting=True),
    Case("and a release, and then the GPU is reset",
         during(5, 18, lambda t: node(t, *bad_memory()) if t < 10
                else driverless(t, "released", *bad_memory(), state="released")),
         ["GpuFailed 0"], 24, ended=True),
    Case("a remap fails, and a link dies",
         lambda t: node(t, *failing("row_remap", "contact_support", "row_remap_failed"),
                        *dead_link(), *offered(0, 1)), ["GpuFailed 0"], 20),
    Case("the error comes with its Xid",
         lambda t: node(t, *xids(t >= 6, standing=t >= 6), *bad_memory() * (t >= 5)),
         ["GpuCriticalXid 0"], 20),
    Case("a lost GPU has failed checks", lambda t: node(t, *bad_memory(), first="lost"),
         ["GpuDown 0"], 10),
    Case("the reboot flag fails a check on every GPU",
         lambda t: node(t, *(s for n in (0, 1) for s in failing("recovery", *REBOOT.values(), n))),
         ["NodeNeedsReboot"], 10),
    Case("a link trains for 5 minutes after a reset", xid_and_link(20), ["GpuCriticalXid 0"], 25,
         ended=True),
    Case("the reset does not mend it", xid_and_link(99), ["GpuCriticalXid 0", "GpuFailed 0"], 25),
    Case("a GPU overheats for a minute", during(2, 3, lambda t: node(t, check("temperature", 2))),
         [], 10),
    Case("the fabric manager stops, and the pod is replaced", replaced(remembering(no_fabric)),
         ["FabricFailed"], lasting=True,
         says="Jobs cannot rely on its NVLinks. For fabric_not_ready: restart_fabric_manager."),
    Case("a dead link fails the fabric", lambda t: node(t, *no_fabric(), *dead_link()),
         ["GpuFailed 0"], 10),
    Case("a GPU is joining its fabric", lambda t: node(t, check("fabric", 1)), [], 10),

    Case("the advice is quoted, also from a new pod",
         replaced(advised(remembering(standing_xid), "Xid 64: no repair", "1. Drain. 2. Report.")),
         ["GpuCriticalXid 0"], 25, lasting=True,
         says="0:0: Xid 64: no repair. 1. Drain. 2. Report."),
    Case("it names the job on a lost GPU", advised(xid_79, "Xid 79", "1. Reboot.", "ml/train"),
         ["GpuDown 0"], 15, says="0:0: Xid 79. It was running ml/train. 1. Reboot."),
    Case("and on a missing one with no number",
         lambda t: node(t, *missing(), advice("it is missing", "1. Reboot.", reason="gpu_missing")),
         ["GpuDown"], 5, says="it is missing. 1. Reboot."),
    Case("its words change, and stay text",
         lambda t: node(t, *bad_memory(), advice(f"{t:g} errors", jobs=MARKUP)),
         ["GpuFailed 0"], 10, lasting=True, says=f"0:0: 10 errors. It was running {MARKUP}."),
    Case("a warning quotes it too",
         lambda t: node(t, action("reset_gpu", "remap"), advice("a row waits", "Reset.", level=1)),
         ["GpuNeedsAction 0"], 10, says="0:0: a row waits. Reset."),
    Case("a node's alert gives each GPU's advice",
         advised(advised(lambda t: xid_79(t, flag=True), "Xid 79", "Reboot.", "ml/train"),
                 "the driver wants it", "Reboot.", number=1),
         ["NodeNeedsReboot"], 15,
         says=f"{WHOLE_NODE} GPU 0: Xid 79. It was running ml/train. Reboot. "
              "GPU 1: the driver wants it. Reboot."),
    Case("and the same advice only once",
         lambda t: node(t, *no_fabric(), *(advice("it waits", "Start.", number=n) for n in (0, 1))),
         ["FabricFailed"], 5, says="Jobs cannot rely on its NVLinks. GPU 0, 1: it waits. Start."),
    Case("a dead driver's alert names the Xid behind it",
         advised(lambda t: driverless(t, "unknown"), "Xid 79", "Reboot.", since=0), ["DriverDown"],
         8, says="No GPU can be read. The reason is unknown. GPU 0: Xid 79. Reboot."),

    Case("a check fails, and names no action",
         restarted(lambda t: node(t, check("sram", 2), *offered(0, 1))), ["GpuFailed 0"],
         lasting=True, says="It is not to be trusted until it is repaired. The check sram fails."),
    Case("a repeat offender",
         remembering(lambda _: [check("repeat_offender", 2), action("contact_support", "again")]),
         ["GpuFailed 0"], lasting=True),
    Case("a check warns, and names no action", lambda t: node(t, check("temperature", 1)), []),
    Case("two checks want a reset",
         restarted(lambda t: node(t, action("reset_gpu", "ecc"), action("reset_gpu", "remap"))),
         ["GpuNeedsAction 0"]),
    Case("a passing slowdown", during(10, 13, lambda t: node(t, action("contact_support", "hot"))),
         []),

    Case("the kubelet drops healthy GPUs", restarted(lambda t: node(t, *offered(0, 0))),
         ["KubeletOffersFewerGpus"]),
    Case("it drops one beside a lost one", lambda t: node(t, *offered(0, 0), first="lost"),
         ["GpuDown 0", "KubeletOffersFewerGpus"]),
    Case("the device plugin is replaced", lambda t: node(t, *offered(not 10 <= t < 20, 1)), []),

    Case("readings stop", read_every(99), ["DataStale"]),
    Case("an interval of 15 minutes", read_every(15), []),
    Case("the node's clock is a day out", lambda t: node(t - 1440), []),

    Case("owners cannot be asked",
         restarted(lambda t: node(t, source("kubelet", 0), source("kubernetes_api", 0))),
         ["OwnerMappingDown"]),
    *(Case(f"{name} cannot be asked", lambda t, name=name: node(t, source(name, 0)),
           ["OwnerMappingDown"], 11) for name in ("nomad", "container_runtime", "hpc_job_mapping")),
    Case("the kubelet restarts", lambda t: node(t, source("kubelet", not 10 <= t < 15)), []),
    Case("the release file cannot be seen", lambda t: node(t, source("release_file", 0)), []),
    Case("no privileges", lambda t: node(t, source("processes", 0), source("kernel_log", 0)), []),

    Case("the engine is absent",
         restarted(lambda t: node(t, source("dcgm", 0), lacks("DCGM_FI_PROF_SM_ACTIVE")), at=25),
         ["HostEngineDown"], lasting=True),
    Case("only switches need the absent engine",
         lambda t: node(t, source("dcgm", 0), lacks("DCGM_FI_DEV_NVSWITCH_TEMPERATURE_CURRENT")),
         ["HostEngineDown"], 16, lasting=True),
    Case("the engine is paused for ten minutes",
         during(5, 15, lambda t: node(t, source("dcgm", 0),
                                      lacks("DCGM_FI_PROF_SM_ACTIVE", "pending"))), [], 25),
    Case("no field needs the absent engine",
         lambda t: node(t, source("dcgm", 0), lacks("DCGM_FI_PROF_SM_ACTIVE", "not_supported"),
                        lacks("DCGM_FI_DEV_GPU_TEMP"), lacks("DCGM_FI_DEV_CPU_UTIL_TOTAL")),
         [], 20),
    Case("a field fails beside a working engine",
         lambda t: node(t, source("dcgm", 1), lacks("DCGM_FI_PROF_SM_ACTIVE")), [], 20),

    Case("the state cannot be kept", restarted(lambda t: node(t, source("state", 0)), at=25),
         ["StateNotKept"], lasting=True),
    Case("the disk is full for ten minutes", lambda t: node(t, source("state", not 10 <= t < 20)),
         []),

    Case("node conditions cannot be written", lambda t: node(t, source("node_conditions", 0)),
         ["NodeConditionsStale"], 16, lasting=True),
    Case("Events cannot be written", lambda t: node(t, source("node_events", 0)),
         ["NodeConditionsStale"], 16, lasting=True),
    Case("the API server is away for 14 minutes",
         lambda t: node(t, source("node_conditions", not 2 <= t < 16)), [], 20),

    Case("a pod holds two idle GPUs", restarted(lambda t: node(t, *held(t, t), *held(t, t, 1))),
         ["GpuHeldIdle"], 190),
    Case("it works 30 s an hour", lambda t: node(t, *held(t, t - t // 60 / 2)), [], 190),
]
# fmt: on


def shared_node(t):
    """GPU 0 is in MIG slices, and GPU 1 is time-sliced between two namespaces and a Slurm job."""
    search = TRAINER | {"namespace": "search", "workload": "embed", "pod": "embed"}
    series = []
    for labels, mebibytes in (
        (gpu(0, GPU_I_ID="1", **TRAINER), 10),
        (gpu(0, GPU_I_ID="1", **search), 10),
        (gpu(0, GPU_I_ID="2"), 20),
        (gpu(1), 100),
        (gpu(1, **TRAINER), 60),
        (gpu(1, **search), 40),
    ):
        series += [
            ("DCGM_FI_DEV_POWER_USAGE", labels, 300),
            ("DCGM_FI_DEV_FB_USED", labels, mebibytes),
        ]
    for labels, share, idle in (
        (gpu(0, GPU_I_ID="1", **TRAINER), 0.25, 1),
        (gpu(1, **TRAINER), 0.5, 0),
        (gpu(1, **search), 0.25, 0),
        (gpu(1, scheduler="slurm", workload="7"), 0.25, 0),
    ):
        series += [
            ("nvml_workload_gpu_seconds_total", labels, 60 * t * share),
            ("nvml_workload_idle_seconds_total", labels, 60 * t * share * idle),
            ("nvml_workload_energy_joules_total", labels, 60 * t * share * 300),
        ]
    return node(t, *series)


TOTALS_OF_SHARED_NODE = {
    "state:nvml_gpus:count": {'{state="ok"}': 2},
    "fleet:nvml_power_watts:sum": {"{}": 600},
    "fleet:nvml_memory_used_bytes:sum": {"{}": 130 * 2**20},
    "fleet:nvml_gpus_held:rate5m": {"{}": 1.25},
    "fleet:nvml_gpus_idle:rate5m": {"{}": 0.25},
    "namespace:nvml_gpus_held:rate5m": {'{namespace="ml"}': 0.75, '{namespace="search"}': 0.25},
    "namespace:nvml_gpus_idle:rate5m": {'{namespace="ml"}': 0.25, '{namespace="search"}': 0},
    "namespace:nvml_power_watts:rate5m": {'{namespace="ml"}': 225, '{namespace="search"}': 75},
}
