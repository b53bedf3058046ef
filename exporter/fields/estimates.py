"""What may stand in for a profiling field that has no source, if a flag asks for it.

Only quantities that NVML measures in another way are here. It has nothing on the activity of
multiprocessors, tensor cores or pipes, so those are never estimated.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from exporter.fields import bounds, units
from exporter.fields.catalog import BY_NAME, nvlink
from exporter.fields.field import Field, Value
from exporter.model.sources import ENGINE_ACTIVE, Answers, Failure, Reason, Source


def _row(name: str) -> Field:
    return BY_NAME[f"DCGM_FI_{name}"]


def _pairs() -> Iterator[tuple[str, Field]]:
    yield "PROF_GR_ENGINE_ACTIVE", _row("DEV_GPU_UTIL_RATIO")
    for way in ("TX", "RX"):
        # NVML calls its unit KB, and means 1024 bytes.
        pcie = _row(f"DEV_PCIE_{way}_THROUGHPUT")
        in_bytes = replace(pcie, convert=units.kib_to_bytes, bounds=bounds.PCIE_BYTES_A_SECOND)
        yield f"PROF_PCIE_{way}_BYTES", in_bytes
        payload = f"DEV_NVLINK_{way}"
        yield f"PROF_NVLINK_{way}_BYTES", _row(f"{payload}_BYTES_PER_SECOND")
        yield f"PROF_NVLINK_{way}_BYTES_PER_LINK", _row(f"{payload}_PER_LINK_BYTES_PER_SECOND")
        for n in nvlink.NAMED_LINKS:
            yield f"PROF_NVLINK_L{n}_{way}_BYTES", _row(f"{payload}_L{n}_BYTES_PER_SECOND")


_STAND_INS = {_row(name).source: stand_in for name, stand_in in _pairs()}


class Estimates(NamedTuple):
    """The profiling sources that may be estimated."""

    allowed: Collection[Source] = ()

    @classmethod
    def chosen(cls, *, engine_active: bool, profiling: bool) -> "Estimates":
        return cls(frozenset(_STAND_INS if profiling else [ENGINE_ACTIVE] if engine_active else []))

    def sources(self, wanted: Iterable[Source]) -> tuple[Source, ...]:
        """Return what else to read from a GPU that cannot answer these."""
        return tuple(_STAND_INS[source].source for source in wanted if source in self.allowed)

    def value(
        self, field: Field, lack: Failure, answers: Answers, link: int | None = None
    ) -> Value | Failure:
        """Return an estimate from a whole GPU's answers, or else the best reason for having none.

        A source that exists and is only failing, or slow, is not replaced. An engine is.
        """
        has_no_source = lack.is_engines or lack.reason is Reason.NOT_SUPPORTED
        if not (has_no_source and field.source in self.allowed):
            return lack
        stand_in = _STAND_INS[field.source]
        answer = answers.get(stand_in.source, lack)
        if link is not None and not isinstance(answer, Failure):
            answer = answer.get(link, lack)
        value = stand_in.value(answer)
        unsupported = isinstance(value, Failure) and value.reason is Reason.NOT_SUPPORTED
        return lack if unsupported else value

    def links(self, field: Field, answers: Answers) -> Collection[int]:
        """Return the links that a per-link field could be estimated for."""
        by_link = field.source in self.allowed and answers.get(_STAND_INS[field.source].source)
        return by_link if isinstance(by_link, dict) else ()
