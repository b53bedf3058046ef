"""What an operator should do about each fault."""

from typing import NamedTuple

from exporter.health import journal
from exporter.model.gpus import DriverError, Identity, State, nvml_spelling
from exporter.model.snapshot import GpuSnapshot, Snapshot
from exporter.model.verdicts import Action, Advice, Level, Verdict

_OUR_TROUBLE = "This is the exporter's trouble, so leave the jobs running. It keeps trying."

FOR_DRIVER = {
    DriverError.LIBRARY_NOT_FOUND: (
        "Install the NVIDIA driver, or point --nvml-library at libnvidia-ml.so.1. "
        "In a container, NVIDIA_DRIVER_CAPABILITIES must include utility."
    ),
    DriverError.NO_CONTAINER_RUNTIME: (
        "This container was not started with NVIDIA's runtime, or the runtime gave it no driver. "
        "Use `docker run --gpus all`, or `runtimeClassName: nvidia` in Kubernetes. On some nodes, "
        "such as Bottlerocket's, the container also needs the capability SYS_ADMIN. The GPU "
        "Operator's NRI mode needs an annotation instead, and its DRA mode a claim."
    ),
    DriverError.DRIVER_NOT_LOADED: (
        "This is normal while a node boots. If it lasts, run `modprobe nvidia` and read `dmesg`."
    ),
    DriverError.VERSION_MISMATCH: (
        "The library and the loaded kernel module are of different versions. Reload the module "
        "or reboot the node; restart a container that predates the upgrade."
    ),
    DriverError.NO_PERMISSION: (
        "Give this user access to /dev/nvidia*. A container that has lost its device access "
        "must be recreated: see --exit-on-driver-error."
    ),
    DriverError.CRASHED: (
        "The exporter keeps trying. If it lasts, check whether nvidia-smi crashes too, "
        "and reinstall or change the driver."
    ),
    DriverError.HUNG: (
        "Wait: the driver can take 3 minutes to give up on a GPU's dead firmware. "
        "Meanwhile, look for Xids in `dmesg`."
    ),
    DriverError.RELEASED: "Run `nvml-exporter resume`, or remove the file named by --release-file.",
    DriverError.UNWATCHED: _OUR_TROUBLE,
    DriverError.UNKNOWN: "Run nvidia-smi and read `dmesg`: one sick GPU can stop NVML starting.",
}

FOR_SLOW_DRIVER = (
    "Its calls return, but a reading takes longer than --read-timeout, and values that grow too "
    "old are withheld as stale. Look for other programs that poll the driver, and read `dmesg`."
)

# For a state that no verdict has an action for.
FOR_GPU = {
    State.STARTING: "Its worker cannot reach the driver, and keeps trying. Run nvidia-smi.",
    State.LOST: "See in `lspci -k` which driver has it, and read `dmesg`.",
    State.MISSING: "See in `lspci -k` which driver has it, and read `dmesg`.",
    State.NO_PERMISSION: "Give this user or container access to its /dev/nvidiaN.",
    State.HUNG: "It may be the driver's fault, so do nothing yet. Look for Xids in `dmesg`.",
    State.CRASHED: "Its worker is replaced. See whether `nvidia-smi -i ADDRESS` crashes too.",
    State.PASSTHROUGH: "It is a virtual machine's, and is not read here.",
    State.UNWATCHED: _OUR_TROUBLE,
}

# For the reasons of the check `slow`.
FOR_SLOW_GPU = {
    "thermal": "Jobs can go on, but more slowly. Check the fans, the airflow and the heat sink.",
    "power_brake": "Jobs can go on, but more slowly. Check the node's power supplies and cables.",
    "power_limit": (
        "If nobody meant this, raise the limit with `nvidia-smi -i ADDRESS -pl WATTS`, "
        "or look for a limit in the node's management controller."
    ),
    "low_clock": (
        "Its clocks may be locked. If nobody meant this, run `nvidia-smi -i ADDRESS -rgc` "
        "and `nvidia-smi -i ADDRESS -rac`."
    ),
}

_DRAIN, _DRAIN_LATER = "Drain the node", "Drain the node when that suits its jobs"
_VERIFY = "Run `nvml-exporter resume`, and return the node to service only if that succeeds"
_RESET = "Run `nvidia-smi -r -i ADDRESS`, or reboot the node if that fails"
STEPS = {
    Action.NONE: (),
    Action.RESTART_APP: ("Restart the job that was running on it",),
    Action.RESTART_FABRIC_MANAGER: (
        "Start or restart nvidia-fabricmanager, whose version must be the driver's",
        _VERIFY,
    ),
    Action.RESET_GPU: (
        _DRAIN,
        "Run `nvml-exporter release`",
        _RESET,
        _VERIFY,
    ),
    Action.REBOOT_NODE: (_DRAIN, "Reboot it", _VERIFY),
    Action.CONTACT_SUPPORT: (
        _DRAIN,
        "Run `nvml-exporter report ADDRESS` and `nvidia-bug-report.sh`",
        "Send both to the hardware's vendor",
    ),
}


class Remedy(NamedTuple):
    """The one thing to do about the driver's state."""

    action: Action
    text: str


def steps(action: Action, level: Level = Level.FAIL) -> str:
    later = level < Level.FAIL
    return _numbered([_DRAIN_LATER if step is _DRAIN and later else step for step in STEPS[action]])


def _numbered(texts: list[str]) -> str:
    numbered = (f"{n}. {text}." for n, text in enumerate(texts, 1))
    return f"{texts[0]}." if len(texts) == 1 else " ".join(numbered)


def for_driver(snapshot: Snapshot) -> Remedy:
    """Waiting ends when a hang is overdue, and a release is not ended before its repairs."""
    fault = snapshot.fault
    if fault is None:
        return Remedy(Action.NONE, "")
    released = snapshot.every_gpu if fault.reason is DriverError.RELEASED else ()
    pending = [(gpu.identity, whole.action) for gpu in released if (whole := on(gpu))]
    if fault.overdue or any(action is Action.REBOOT_NODE for _, action in pending):
        return Remedy(Action.REBOOT_NODE, steps(Action.REBOOT_NODE))
    if resets := [addressed(_RESET, gpu) for gpu, action in pending if action is Action.RESET_GPU]:
        return Remedy(Action.RESET_GPU, _numbered([*resets, _VERIFY]))
    return Remedy(Action.NONE, FOR_DRIVER.get(fault.reason, ""))


def on(gpu: GpuSnapshot) -> Advice | None:
    """A GPU has one advice, that of its gravest fault. An Xid says more than its effects do."""
    faults = [gpu.first_said.get(check, v) for check, v in gpu.health.items() if v.level]
    if not faults:
        return None
    faults.sort(key=lambda v: (v.gravity, v.reason.startswith("xid_")), reverse=True)
    level, reason, _, action = faults[0]
    told = [v for v in faults if v.action is not Action.NONE or v.level is Level.FAIL] or faults
    cause = "; ".join(verdict.message for verdict in told)
    what_to_do = addressed(steps(action, level), gpu.identity)
    return Advice(level, action, reason, cause, what_to_do, _jobs_hit(gpu, told))


def sentence(advice: Advice) -> str:
    """Return the cause, the jobs and the steps as one text."""
    jobs = f" It was running {', '.join(advice.jobs)}." if advice.jobs else ""
    return f"{advice.cause}.{jobs} {advice.steps}".rstrip()


def for_verdict(gpu: GpuSnapshot, verdict: Verdict) -> str:
    """Return the GPU's own steps for any verdict that has an action, so that none disagree."""
    if verdict.action is not Action.NONE and (advice := on(gpu)) and advice.steps:
        return advice.steps
    is_state = verdict.reason in (f"gpu_{gpu.status.state}", "unbound")
    hint = FOR_GPU.get(gpu.status.state, "") if is_state else FOR_SLOW_GPU.get(verdict.reason, "")
    return addressed(steps(verdict.action, verdict.level) or hint, gpu.identity)


def _jobs_hit(gpu: GpuSnapshot, faults: list[Verdict]) -> tuple[str, ...]:
    entries = (journal.latest_fault(gpu.journal, verdict.reason) for verdict in faults)
    return next((entry.jobs for entry in entries if entry and entry.jobs), ())


def addressed(text: str, gpu: Identity) -> str:
    """A command will be pasted into a shell, so nothing but an address may go into it.

    Not the GPU's number either: in a container that can be another GPU's on the host.
    """
    return text.replace("ADDRESS", nvml_spelling(gpu.bus_id or "") or "ADDRESS")
