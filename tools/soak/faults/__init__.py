"""Every kind of fault. Each function injects one, and waits for it to show and to clear."""

import random
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from tools.soak.faults import clients, driver, engine, gpu, host, own, repairs, restarts, xids
from tools.soak.testbed import Testbed


class Resource(Enum):
    """What a fault needs for itself alone."""

    GPU = auto()
    WORKER = auto()  # It needs a GPU, and ends that GPU's worker.
    TEMPLATE = auto()  # It ends the template and a worker.
    KERNEL_LOG = auto()  # It needs a GPU too.
    COUNTERS = auto()
    STATE = auto()  # It needs a GPU, and that the mount is alive.
    WEB_CONFIG = auto()
    STDERR = auto()
    KUBELET = auto()
    ENGINE = auto()
    CLOCK = auto()
    TREE = auto()
    PORT = auto()
    DRIVER = auto()  # It runs alone.
    NODE = auto()  # It runs alone, and ends the exporter.


class FaultKind(NamedTuple):
    """One kind of fault that the soak can cause."""

    run: Callable[[Testbed, int, random.Random], None]
    resource: Resource
    weight: int = 1  # A weighted round has this many of the kind.


def _gpu_fault(kind: str, state: str, weight: int, resource: Resource = Resource.GPU) -> FaultKind:
    return FaultKind(partial(gpu.simulate_fault, kind, state), resource, weight)


def _upgrade(kind: str, reason: str) -> FaultKind:
    return FaultKind(partial(driver.bad_upgrade, kind, reason), Resource.DRIVER)


def _running(kind: str, reason: str) -> FaultKind:
    return FaultKind(partial(driver.break_while_running, kind, reason), Resource.DRIVER)


KINDS = {
    "err": _gpu_fault("err", "degraded", 7),
    "lost": _gpu_fault("lost", "lost", 6),
    "reset_required": _gpu_fault("reset_required", "reset_required", 3),
    "gpu_denied": _gpu_fault("denied", "no_permission", 3),
    "block": _gpu_fault("block", "hung", 3),
    "spin": _gpu_fault("spin", "hung", 1),
    "crash": _gpu_fault("crash", "crashed", 1, Resource.WORKER),
    "block_until_ended": FaultKind(gpu.block_until_ended, Resource.WORKER),
    "kill_worker": FaultKind(own.kill_worker, Resource.WORKER),
    "kill_template": FaultKind(own.kill_template, Resource.TEMPLATE),
    "stop_worker": FaultKind(own.stop_worker, Resource.GPU),
    "raise_in_worker": FaultKind(own.raise_in_worker, Resource.WORKER),
    "refuse_new_workers": FaultKind(own.refuse_new_workers, Resource.TEMPLATE),
    "change_mig": FaultKind(gpu.change_mig, Resource.GPU, 5),
    "xid_storm": FaultKind(xids.storm, Resource.GPU, 6),
    "rotate_log": FaultKind(xids.rotate_log, Resource.KERNEL_LOG),
    "good_reload": FaultKind(host.good_reload, Resource.COUNTERS, 3),
    "bad_reload": FaultKind(host.bad_reload, Resource.COUNTERS, 3),
    "junk_reload": FaultKind(host.junk_reload, Resource.COUNTERS),
    "bad_web_config": FaultKind(host.bad_web_config, Resource.WEB_CONFIG),
    "dead_mount": FaultKind(host.dead_mount, Resource.COUNTERS),
    "stall_log": FaultKind(host.stall_log, Resource.STDERR),
    "churn_pods": FaultKind(host.churn_pods, Resource.KUBELET, 3),
    "restart_kubelet": FaultKind(host.restart_kubelet, Resource.KUBELET),
    "rate_limit_kubelet": FaultKind(host.rate_limit_kubelet, Resource.KUBELET),
    "flood_from_kubelet": FaultKind(host.flood_from_kubelet, Resource.KUBELET),
    "engine_away": FaultKind(engine.go_away, Resource.ENGINE),
    "engine_stopped": FaultKind(engine.stop_measuring, Resource.ENGINE),
    "engine_nonsense": FaultKind(engine.talk_nonsense, Resource.ENGINE),
    "engine_refusing": FaultKind(engine.restart_and_refuse, Resource.ENGINE),
    "engine_lagging": FaultKind(engine.lag, Resource.ENGINE),
    "jump_clock": FaultKind(host.jump_clock, Resource.CLOCK, 3),
    "freeze": FaultKind(own.freeze, Resource.TREE),
    "freeze_server": FaultKind(own.freeze_server, Resource.TREE),
    "slow_senders": FaultKind(clients.slow_senders, Resource.PORT),
    "slow_readers": FaultKind(clients.slow_readers, Resource.PORT),
    "half_open": FaultKind(clients.half_open, Resource.PORT),
    "lower_power_limit": FaultKind(gpu.lower_power_limit, Resource.DRIVER),
    "release": FaultKind(driver.release, Resource.DRIVER),
    "kill_while_starting": FaultKind(driver.kill_while_starting, Resource.DRIVER),
    "leave_the_bus": FaultKind(driver.leave_the_bus, Resource.DRIVER),
    "library_absent": _upgrade("library_absent", "library_not_found"),
    "version_mismatch": _upgrade("version_mismatch", "version_mismatch"),
    "access_denied": _upgrade("denied", "no_permission"),
    "load_crash": _upgrade("load_crash", "crashed"),
    "load_hang": _upgrade("load_hang", "hung"),
    "driver_not_loaded": FaultKind(driver.unload, Resource.DRIVER),
    "driver_hung": _running("block", "hung"),
    "access_lost": _running("denied", "no_permission"),
    "crash_in_every_worker": FaultKind(driver.crash_in_every_worker, Resource.DRIVER),
    "slow_driver": FaultKind(driver.slow_driver, Resource.DRIVER),
    "back_but_slow": FaultKind(driver.back_but_slow, Resource.DRIVER),
    "hang_without_witnesses": FaultKind(gpu.hang_without_witnesses, Resource.DRIVER),
    "clear": FaultKind(repairs.clear, Resource.STATE, 2),
    "reset": FaultKind(repairs.reset, Resource.DRIVER),
    "restart": FaultKind(restarts.restart, Resource.NODE),
    "kill": FaultKind(restarts.kill, Resource.NODE, 2),
    "kill_in_storm": FaultKind(restarts.kill_in_storm, Resource.NODE, 2),
    "kill_while_sick": FaultKind(restarts.kill_while_sick, Resource.NODE),
    "xid_while_down": FaultKind(restarts.xid_while_down, Resource.NODE),
    "disk_full": FaultKind(partial(restarts.refuse_writes, "full"), Resource.NODE),
    "disk_read_only": FaultKind(partial(restarts.refuse_writes, "readonly"), Resource.NODE),
    "reset_while_down": FaultKind(repairs.reset_while_down, Resource.NODE),
    "clear_while_down": FaultKind(repairs.clear_while_down, Resource.NODE),
    "reboot_new_log": FaultKind(partial(repairs.reboot, keep_log=False), Resource.NODE),
    "reboot_same_log": FaultKind(partial(repairs.reboot, keep_log=True), Resource.NODE),
    "replace_card": FaultKind(repairs.replace_card, Resource.NODE),
    "link_down": FaultKind(repairs.link_down, Resource.NODE),
    "repeat_offender": FaultKind(repairs.repeat_offender, Resource.NODE),
}
