"""How fast a GPU runs, and what has held it back."""

from collections.abc import Iterator
from itertools import chain

from exporter.fields import bounds, units
from exporter.fields.field import Field, Gpus, MetricType
from exporter.model.sources import CLOCK_REASONS, PSTATE, Call, FieldValue, Source, call


def _clock(in_mhz: str, in_hertz: str, source: Call, text: str) -> Iterator[Field]:
    yield Field(in_mhz, source, f"{text}, in MHz.", bounds=bounds.MHZ)
    hertz = bounds.MHZ.scaled(1e6)
    yield Field(in_hertz, source, f"{text}, in hertz.", units.millions, bounds=hertz)


def _held_back(spellings: str, successor: str, source: Source, cause: str) -> Iterator[Field]:
    """Yield the time in nanoseconds, and in seconds if a field has succeeded this one."""
    kind = MetricType.COUNTER
    yield Field(spellings, source, f"Time {cause}, in nanoseconds.", kind=kind)
    if successor:
        name, text = f"DEV_GPU_{successor}_THROTTLE_SECONDS_TOTAL", f"Time {cause}, in seconds."
        yield Field(name, source, text, units.nanoseconds_to_seconds, kind=kind)


# fmt: off
FIELDS = (
    *_clock("DEV_SM_CLOCK dcgm_sm_clock", "DEV_SM_CLOCK_HERTZ",
            call("ClockInfo", "CLOCK_SM"), "SM clock"),
    *_clock("DEV_MEM_CLOCK dcgm_memory_clock", "DEV_MEMORY_CLOCK_HERTZ",
            call("ClockInfo", "CLOCK_MEM"), "Memory clock"),
    *_clock("DEV_VIDEO_CLOCK", "DEV_VIDEO_CLOCK_HERTZ",
            call("ClockInfo", "CLOCK_VIDEO"), "Video clock"),
    *_clock("DEV_MAX_SM_CLOCK", "DEV_SM_MAX_CLOCK_HERTZ",
            call("MaxClockInfo", "CLOCK_SM"), "Highest SM clock"),
    *_clock("DEV_MAX_MEM_CLOCK", "DEV_MEMORY_MAX_CLOCK_HERTZ",
            call("MaxClockInfo", "CLOCK_MEM"), "Highest memory clock"),
    *_clock("DEV_MAX_VIDEO_CLOCK", "DEV_VIDEO_MAX_CLOCK_HERTZ",
            call("MaxClockInfo", "CLOCK_VIDEO"), "Highest video clock"),
    *_clock("DEV_APP_SM_CLOCK", "DEV_SM_APP_CLOCK_HERTZ",
            call("ApplicationsClock", "CLOCK_GRAPHICS"),
            "Graphics clock set for applications (drivers before 590)"),
    *_clock("DEV_APP_MEM_CLOCK", "DEV_MEMORY_APP_CLOCK_HERTZ",
            call("ApplicationsClock", "CLOCK_MEM"),
            "Memory clock set for applications (drivers before 590)"),
    Field("DEV_AUTOBOOST DEV_CLOCKS_AUTOBOOST_MODE", call("AutoBoostedClocksEnabled"),
          "1 if the clocks may boost by themselves.", pick=0, gpus=Gpus.TO_PASCAL),
    Field("DEV_PSTATE DEV_GPU_PSTATE", PSTATE,
          "Performance state, 0 (fastest) to 15.", units.pstate, bounds=bounds.PSTATE),

    Field("DEV_CLOCKS_EVENT_REASONS DEV_CLOCK_THROTTLE_REASONS", CLOCK_REASONS,
          "What holds the clocks down now, as a bit mask."),
    *chain.from_iterable(
        _held_back(f"DEV_{name}_VIOLATION dcgm_{name.lower()}_violation", successor,
                   FieldValue(f"FI_DEV_PERF_POLICY_{policy}"), f"slowed by {cause}")
        for name, successor, policy, cause in (
            ("POWER", "POWER", "POWER", "the power limit"),
            ("THERMAL", "THERMAL", "THERMAL", "heat"),
            ("SYNC_BOOST", "SYNC_BOOST", "SYNC_BOOST", "keeping step with other GPUs"),
            ("BOARD_LIMIT", "LIMIT", "BOARD_LIMIT", "the board's limit"),
            ("LOW_UTIL", "LOW_UTIL", "LOW_UTILIZATION", "lack of work"),
            ("RELIABILITY", "RELIABILITY", "RELIABILITY", "the reliability limit"),
        )
    ),
    *chain.from_iterable(
        _held_back(f"DEV_TOTAL_{name}_CLOCKS_VIOLATION", name,
                   FieldValue(f"FI_DEV_PERF_POLICY_TOTAL_{name}_CLOCKS"),
                   f"below the {clocks} clocks for any reason")
        for name, clocks in {"APP": "application", "BASE": "base"}.items()
    ),
    *chain.from_iterable(
        _held_back(f"DEV_CLOCKS_EVENT_REASON_{reason}_NS", "",
                   FieldValue(f"FI_DEV_CLOCKS_EVENT_REASON_{reason}"), f"slowed by {cause}")
        for reason, cause in
        {"SW_POWER_CAP": "the power limit", "SYNC_BOOST": "keeping step with other GPUs"}.items()
    ),
    *chain.from_iterable(
        _held_back(f"DEV_CLOCKS_EVENT_REASON_{reason}_SLOWDOWN_NS", successor,
                   FieldValue(f"FI_DEV_CLOCKS_EVENT_REASON_{reason}_SLOWDOWN"),
                   f"slowed by {cause} (from driver 580.82)")
        for reason, successor, cause in (
            ("SW_THERM", "SW_THERMAL", "the driver because of heat"),
            ("HW_THERM", "HW_THERMAL", "the hardware because of heat"),
            ("HW_POWER_BRAKE", "HW_POWER_BRAKE", "the power supply's brake"),
        )
    ),
)
# fmt: on
