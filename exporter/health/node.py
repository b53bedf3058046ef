"""Whether the absence of a fault means that the node's GPUs are well.

Node conditions, Slurm, `resume` and node-problem-detector's codes all go by this one answer.
"""

from typing import NamedTuple

from exporter.model.gpus import DriverError, State
from exporter.model.snapshot import GpuSnapshot, Snapshot

_OF_THE_DRIVER = {
    DriverError.STARTING: ("starting", "the exporter is starting"),
    DriverError.RELEASED: ("released", "the exporter has let go of the GPUs"),
    DriverError.UNWATCHED: ("unwatched", "the exporter has trouble of its own"),
}


class Unknown(NamedTuple):
    """Why it cannot be said that the GPUs are well."""

    reason: str  # docs/draining.md lists them
    message: str


def why_unknown(snapshot: Snapshot) -> Unknown | None:
    """A GPU that is down with an action is known, and does not make the rest unknown."""
    if fault := snapshot.fault:
        down = ("driver_down", f"the driver cannot be reached ({fault.reason})")
        return Unknown(*_OF_THE_DRIVER.get(fault.reason, down))
    if not snapshot.ready:
        return Unknown(*_OF_THE_DRIVER[DriverError.STARTING])
    ours = [gpu for gpu in snapshot.every_gpu if gpu.status.state is not State.PASSTHROUGH]
    if not ours:
        return Unknown("no_gpus", "the exporter sees no GPU")
    if unknown := next(filter(None, map(_of_gpu, ours)), None):
        return unknown
    if snapshot.state_problem:
        return Unknown("state_down", f"a fault may be forgotten: {snapshot.state_problem}")
    return None


def _of_gpu(gpu: GpuSnapshot) -> Unknown | None:
    state, verdict = gpu.status.state, gpu.health.get("reachable")
    is_judged = verdict and (not verdict.level or verdict.reason == f"gpu_{state}")
    if not is_judged or state is State.NO_PERMISSION:
        return Unknown("gpu_not_read", f"{gpu.identity} is {state}")
    for check in gpu.waiting:
        return Unknown("checks_pending", f"the check {check} on {gpu.identity} cannot decide yet")
    for check in gpu.broken_checks:
        return Unknown("check_error", f"the check {check} on {gpu.identity} has met a bug")
    if gpu.has_xid_in_doubt:
        return Unknown(
            "xid_in_doubt", f"{gpu.identity} had a critical Xid, and may not have been reset"
        )
    return None
