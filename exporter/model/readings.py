"""What a GPU reports: its readings, the values that are judged among them, and its Xids."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from exporter.model.sources import FIXED, STALE, Answer, Answers, Failure, FieldValue, Own, Source


class MigInstance(NamedTuple):
    """A MIG GPU instance."""

    id: int
    profile: str
    uuids: tuple[str, ...]  # of its compute instances
    answers: Answers
    compute_ids: tuple[int, ...] = ()  # in the order of `uuids`


AnswerKey: TypeAlias = tuple[int | None, Source]  # a MIG instance's id, or None for the whole GPU

_NEVER_STALE = {*FIXED, Own.XID_WATCH, Own.MIG_SLOTS, Own.TRANSCRIPT}  # they measure nothing


class Partial(NamedTuple):
    """Some answers of a reading that is taking long, sent ahead so that they are served fresh."""

    answers: Mapping[AnswerKey, Answer]
    read_at: Mapping[AnswerKey, float]
    sent_at: float


class Reading(NamedTuple):
    """All that a worker found out in one visit to its GPU. Times are on the monotonic clock."""

    answers: Answers
    started: float
    duration: float
    lookup: Failure | None = None  # why there is no handle to ask
    instances: tuple[MigInstance, ...] = ()
    read_at: Mapping[AnswerKey, float] | None = None  # of a slow one; else all are from its start
    longest_call: float = 0.0

    def oldest(self, among: Collection[Source] | None = None) -> float:
        """Return when the oldest of its values was read, or of those from these sources."""
        return min(self._times(among).values(), default=math.inf)

    def without_older(self, cutoff: float) -> "Reading":
        return self._with({key: STALE for key, at in self._times().items() if at <= cutoff})

    def updated(self, partial: Partial) -> "Reading":
        read_at = {**(self.read_at or {}), **partial.read_at}
        return self._with(partial.answers)._replace(read_at=read_at)

    def _times(self, among: Collection[Source] | None = None) -> dict[AnswerKey, float]:
        """Return when each value was read. Text only names things, and does not go stale."""
        read_at = self.read_at or {}
        parts = {None: self.answers} | {part.id: part.answers for part in self.instances}
        return {
            (instance, source): read_at.get((instance, source), self.started)
            for instance, answers in parts.items()
            for source in (answers if among is None else among)
            if not isinstance(answers.get(source, STALE), Failure | str)
            and source not in _NEVER_STALE
        }

    def _with(self, new: Mapping[AnswerKey, Answer]) -> "Reading":
        def merged(instance: int | None, answers: Answers) -> Answers:
            return {**answers, **{s: answer for (of, s), answer in new.items() if of == instance}}

        parts = (part._replace(answers=merged(part.id, part.answers)) for part in self.instances)
        return self._replace(answers=merged(None, self.answers), instances=tuple(parts))


class XidEvent(NamedTuple):
    """An Xid as NVML's events report it."""

    code: int
    instance: int | None = None  # the MIG instance that it names


class XidLine(NamedTuple):
    """An Xid as the kernel's log reports it."""

    bus_id: str
    code: int
    instance: int | None = None
    fatal: bool | None = None  # for the codes whose line says
    advice: int | None = None  # the driver's new recovery action


def _from(origin: str | Source) -> Any:
    """Name a catalog field, less its `DCGM_FI_`, or a source that no field has."""
    return field(default=None, metadata={"origin": origin})


@dataclass(slots=True)  # Nothing changes one, but a frozen one takes ten times as long to make.
class Vitals:
    """The values for the checks and for `report`, which are read whatever the counters file lists.

    Each is None where the GPU gave no value.
    """

    driver_version: str | None = _from("DRIVER_VERSION")
    utilisation: int | None = _from("DEV_GPU_UTIL")
    memory_used_mib: int | None = _from("DEV_FB_USED")
    memory_total_mib: int | None = _from("DEV_FB_TOTAL")
    watts: float | None = _from("DEV_POWER_USAGE")
    energy: int | None = _from("DEV_TOTAL_ENERGY_CONSUMPTION")
    pstate: int | None = _from("DEV_PSTATE")
    mig_mode: int | None = _from("DEV_MIG_MODE")
    clock_reasons: int | None = _from("DEV_CLOCKS_EVENT_REASONS")
    recovery_action: int | None = _from("DEV_GPU_RECOVERY_ACTION")

    sm_clock: int | None = _from("DEV_SM_CLOCK")
    power_limit: int | None = _from("DEV_ENFORCED_POWER_LIMIT")
    power_cap_ns: int | None = _from("DEV_POWER_VIOLATION")
    thermal_ns: int | None = _from("DEV_THERMAL_VIOLATION")
    software_thermal_ns: int | None = _from("DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_NS")
    hardware_thermal_ns: int | None = _from("DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN_NS")
    power_brake_ns: int | None = _from("DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS")

    uncorrectable_errors: int | None = _from("DEV_ECC_DBE_VOL_TOTAL")
    corrected_errors: int | None = _from("DEV_ECC_SBE_VOL_TOTAL")
    lifetime_uncorrectable_errors: int | None = _from("DEV_ECC_DBE_AGG_TOTAL")
    lifetime_corrected_errors: int | None = _from("DEV_ECC_SBE_AGG_TOTAL")
    rows_remapped_uncorrectable: int | None = _from("DEV_UNCORRECTABLE_REMAPPED_ROWS")
    rows_remapped_corrected: int | None = _from("DEV_CORRECTABLE_REMAPPED_ROWS")
    remap_failed: int | None = _from("DEV_ROW_REMAP_FAILURE")
    remap_pending: int | None = _from("DEV_ROW_REMAP_PENDING")
    unrepairable: int | None = _from("DEV_MEMORY_UNREPAIRABLE")
    retired_single: int | None = _from("DEV_RETIRED_SBE")
    retired_double: int | None = _from("DEV_RETIRED_DBE")
    retirement_pending: int | None = _from("DEV_RETIRED_PENDING")
    sram_worn_out: int | None = _from("DEV_THRESHOLD_SRM")
    inforom_valid: int | None = _from("DEV_INFOROM_CONFIG_VALID")

    temperature: int | None = _from("DEV_GPU_TEMP")
    max_temperature: int | None = _from("DEV_GPU_MAX_OP_TEMP")
    slowdown_temperature: int | None = _from("DEV_SLOWDOWN_TEMP")
    memory_temperature: int | None = _from("DEV_MEMORY_TEMP")
    max_memory_temperature: int | None = _from("DEV_MEM_MAX_OP_TEMP")
    margin: int | None = _from("DEV_GPU_TEMP_LIMIT")
    slowdown_margin: int | None = _from(FieldValue("FI_DEV_TEMPERATURE_SLOWDOWN_TLIMIT"))

    pcie_replays: int | None = _from("DEV_PCIE_REPLAY_COUNTER")
    pcie_width: int | None = _from("DEV_PCIE_LINK_WIDTH")
    pcie_max_width: int | None = _from("DEV_PCIE_MAX_LINK_WIDTH")
    pcie_generation: int | None = _from("DEV_PCIE_LINK_GEN")
    pcie_max_generation: int | None = _from("DEV_PCIE_MAX_LINK_GEN")

    links: dict[int, int | Failure] | None = _from(Own.LINKS)
    link_replays: int | None = _from("DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL")
    link_recoveries: int | None = _from("DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL")
    link_crc_errors: int | None = _from("DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL")
    link_data_errors: int | None = _from("DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL")
    link5_recoveries: int | None = _from("DEV_NVLINK_RECOVERY_EVENT_TOTAL")
    link5_errors: int | None = _from("DEV_NVLINK_EFFECTIVE_ERROR_TOTAL")
    link5_symbol_errors: int | None = _from("DEV_NVLINK_RX_SYMBOL_ERROR_TOTAL")
    link5_receive_errors: int | None = _from("DEV_NVLINK_RX_ERROR_TOTAL")
    link5_remote_errors: int | None = _from("DEV_NVLINK_RX_REMOTE_ERROR_TOTAL")
    link5_header_errors: int | None = _from("DEV_NVLINK_RX_GENERAL_ERROR_TOTAL")
    link5_integrity_errors: int | None = _from("DEV_NVLINK_INTEGRITY_ERROR_TOTAL")
    link5_malformed: int | None = _from("DEV_NVLINK_RX_PACKET_MALFORMED_TOTAL")
    link5_overruns: int | None = _from("DEV_NVLINK_RX_PACKET_DROPPED_TOTAL")
    link5_discards: int | None = _from("DEV_NVLINK_TX_DISCARD_TOTAL")
    link5_symbol_ratio: float | None = _from("DEV_NVLINK_SYMBOL_BER_RATIO")
    link5_effective_ratio: float | None = _from("DEV_NVLINK_EFFECTIVE_BER_RATIO")
    fabric: int | None = _from("DEV_FABRIC_MANAGER_STATUS")
    fabric_summary: int | None = _from("DEV_FABRIC_HEALTH_SUMMARY")
    fabric_mask: int | None = _from("DEV_FABRIC_HEALTH_MASK")


NO_VITALS = Vitals()
