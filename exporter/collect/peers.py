"""What the node's GPUs, taken together, say about each one's links and pace."""

import math

from exporter.collect.gpu import Gpu
from exporter.health.evidence import NodeLinks, UsualPace
from exporter.health.slow import usual_pace
from exporter.model.gpus import OUT_OF_REACH, State

_AWAY = (*OUT_OF_REACH, State.PASSTHROUGH, State.RELEASED)


class PeerWatch:
    """Owns the last times at which some GPU was in MIG mode, and at which one was away."""

    def __init__(self, training_seconds: float) -> None:
        self._training_seconds = training_seconds
        self._in_mig_mode_at = self._away_at = -math.inf

    def links(self, gpus: list[Gpu], now: float, *, has_unseen_gpus: bool) -> NodeLinks:
        in_mig_mode = any(gpu.history.core.modes.get("mig") for gpu in gpus)
        if in_mig_mode:
            self._in_mig_mode_at = now
        if one_is_away := any(gpu.state in _AWAY for gpu in gpus):
            self._away_at = now
        return NodeLinks(
            cards=tuple((gpu.build, gpu.history.best) for gpu in gpus if gpu.reading),
            read_since=min(map(_read_since, gpus), default=math.inf),
            in_mig_mode=in_mig_mode,
            after_mig_mode=now <= self._in_mig_mode_at + self._training_seconds,
            one_is_away=one_is_away,
            one_was_away=now <= self._away_at + self._training_seconds,
            has_unseen_gpus=has_unseen_gpus,
        )


def usual_paces(gpus: list[Gpu]) -> dict[str | None, UsualPace]:
    """Return the usual pace of each model. A GPU that has not named its model has no peers."""
    return {
        model: usual_pace(
            (gpu.vitals, gpu.history.window)
            for gpu in gpus
            if model and gpu.reading and gpu.identity.model == model
        )
        for model in {gpu.identity.model for gpu in gpus}
    }


def _read_since(gpu: Gpu) -> float:
    """A GPU that is starting is waited for, and one that is sick is not."""
    if gpu.reading:
        return gpu.reading.started
    return -math.inf if gpu.state is State.STARTING else math.inf
