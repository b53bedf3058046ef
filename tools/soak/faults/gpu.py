"""Faults and changes of one GPU."""

import random
import time

from tools.soak import values
from tools.soak.faults.own import await_replacement
from tools.soak.processes import worker_name
from tools.soak.testbed import Testbed
from tools.soak.truth import Excuse


def simulate_fault(kind: str, state: str, testbed: Testbed, gpu: int, rng: random.Random) -> None:
    with testbed.allowing(Excuse.ACTION, gpu):
        # These first faults are too short to wait for, but they end in the middle of readings.
        for _ in range(0 if kind == "crash" else rng.randrange(3)):
            with testbed.injecting(kind, gpu=gpu):
                time.sleep(rng.uniform(0, 0.2))
        with testbed.injecting(kind, gpu=gpu):
            testbed.await_state(gpu, state)
            if state in ("hung", "crashed"):
                _await_action(testbed, gpu, f"gpu_{state}")
            time.sleep(rng.uniform(0, 0.8))


def block_until_ended(testbed: Testbed, gpu: int, _: random.Random) -> None:
    with testbed.allowing(Excuse.ACTION, gpu), testbed.injecting("block", gpu=gpu):
        await_replacement(testbed, gpu, testbed.await_state(gpu, "hung"))


def hang_without_witnesses(testbed: Testbed, gpu: int, _: random.Random) -> None:
    """Kill every other worker while one GPU is hung, which must not look like a hung driver."""
    others = [other for other in testbed.truth.gpus if other != gpu]
    with testbed.allowing(Excuse.ACTION, gpu), testbed.injecting("block", gpu=gpu):
        testbed.await_state(gpu, "hung")
        with testbed.allowing(Excuse.GAP, *others):
            for other in others:
                testbed.tree.require(worker_name(other)).kill()


def lower_power_limit(testbed: Testbed, gpu: int, _: random.Random) -> None:
    """The GPU must be called slow, with no action and no gap in its values, and then pass again."""
    testbed.await_value(0, "nvml_gpu_health", gpu=gpu, check="slow")
    with testbed.injecting("answers", gpu=gpu, answers={"EnforcedPowerLimit": 400_000}):
        testbed.await_value(1, "nvml_gpu_slow", gpu=gpu, cause="power_limit")
    testbed.await_value(0, "nvml_gpu_health", gpu=gpu, check="slow")


def change_mig(testbed: Testbed, gpu: int, rng: random.Random) -> None:
    with testbed.allowing(Excuse.GAP, gpu):
        for _ in range(rng.randint(1, 3)):
            numbers = rng.sample(range(1, 14), rng.randint(1, 7))
            _lay_out(testbed, gpu, {values.GpuInstance(gpu, number) for number in numbers})
        testbed.change_gpu(gpu, mig=None)


def _lay_out(testbed: Testbed, gpu: int, devices: set[values.GpuInstance]) -> None:
    testbed.change_gpu(gpu, mig=[values.mig_instance(device) for device in sorted(devices)])
    testbed.until(
        f"the instances {sorted(devices)}",
        lambda page: {sample.device for sample in page.of(gpu, values.USED)} == devices,
    )


def _await_action(testbed: Testbed, gpu: int, reason: str) -> None:
    testbed.await_value(1, "nvml_gpu_action", gpu=gpu, reason=reason)
