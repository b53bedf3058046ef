"""What a GPU draws, how hot it gets, and the limits on both."""

from collections.abc import Iterator
from dataclasses import replace

from exporter.fields import bounds, units
from exporter.fields.field import Field, Gpus, MetricType, on
from exporter.model.sources import (
    ENERGY,
    FAN,
    POWER,
    POWER_INSTANT,
    POWER_LIMITS,
    TEMPERATURE,
    Call,
    FieldValue,
    call,
)

_SUCCESSORS = {
    "RATIO": ("in percent", "0 to 1", units.percent_to_ratio),
    "SECONDS": ("in milliseconds", "in seconds", units.thousandths),
}


def _threshold(spellings: str, threshold: str, text: str, gpus: Gpus = Gpus.ALL) -> Field:
    source = call("TemperatureThreshold", f"TEMPERATURE_THRESHOLD_{threshold}")
    text = f"{text}, in Celsius."
    return Field(spellings, source, text, units.nonzero_celsius, gpus=gpus, bounds=bounds.CELSIUS)


def _limit(spellings: str, source: Call, text: str, pick: int | None = None) -> Field:
    text = f"{text}, in watts."
    return Field(spellings, source, text, units.whole_thousandths, pick, bounds=bounds.WATTS)


def _smoothing(setting: str, text: str, alias: str = "") -> Field:
    spellings = " ".join(f"DEV_PWR_SMOOTHING_{name}" for name in (setting, alias) if name)
    source = FieldValue(f"FI_PWR_SMOOTHING_{setting}")
    return Field(spellings, source, f"Power smoothing (from driver 580.82): {text}.")


def _smoothing_in_two_units(setting: str, successor: str, text: str) -> Iterator[Field]:
    """The successor's name ends in its unit."""
    old_unit, unit, convert = _SUCCESSORS[successor.rpartition("_")[2]]
    yield _smoothing(setting, f"{text}, {old_unit}")
    row = _smoothing(setting, f"{text}, {unit}")
    yield replace(row, spellings=f"DEV_PWR_SMOOTHING_{successor}", convert=convert)


def _smoothing_profile(origin: str, whose: str) -> Iterator[Field]:
    yield from _smoothing_in_two_units(
        f"{origin}_PERCENT_TMP_FLOOR", f"{origin}_TMP_FLOOR_RATIO", f"{whose} floor"
    )
    yield _smoothing(f"{origin}_RAMP_UP_RATE", f"{whose} rate of rise, in milliwatts a second")
    yield _smoothing(f"{origin}_RAMP_DOWN_RATE", f"{whose} rate of fall, in milliwatts a second")
    wait = f"{origin}_RAMP_DOWN_HYST"
    yield from _smoothing_in_two_units(
        f"{wait}_VAL", f"{wait}_SECONDS", f"{whose} wait before a fall"
    )


# fmt: off
FIELDS = (
    Field("DEV_POWER_USAGE DEV_BOARD_POWER_WATTS dcgm_power_usage", POWER,
          "Board power, in watts.", units.thousandths, bounds=bounds.WATTS_DRAWN),
    Field("DEV_POWER_USAGE_INSTANT DEV_BOARD_POWER_RAW_WATTS", POWER_INSTANT,
          "Board power without averaging, in watts.", units.thousandths, bounds=bounds.WATTS_DRAWN),
    *on(
        Gpus.FROM_VOLTA,
        Field("DEV_TOTAL_ENERGY_CONSUMPTION dcgm_total_energy_consumption", ENERGY,
              "Energy used since the driver loaded, in millijoules.", kind=MetricType.COUNTER,
              bounds=bounds.JOULES.scaled(1000)),
        Field("DEV_GPU_ENERGY_JOULES_TOTAL", ENERGY,
              "Energy used since the driver loaded, in joules.", units.thousandths,
              kind=MetricType.COUNTER, bounds=bounds.JOULES),
    ),
    _limit("DEV_POWER_MGMT_LIMIT DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS",
           call("PowerManagementLimit"), "Power limit that was asked for"),
    _limit("DEV_POWER_MGMT_LIMIT_MIN DEV_BOARD_POWER_LIMIT_MIN_WATTS", POWER_LIMITS,
           "Lowest power limit that can be set", pick=0),
    _limit("DEV_POWER_MGMT_LIMIT_MAX DEV_BOARD_POWER_LIMIT_MAX_WATTS", POWER_LIMITS,
           "Highest power limit that can be set", pick=1),
    _limit("DEV_POWER_MGMT_LIMIT_DEF DEV_BOARD_POWER_LIMIT_DEFAULT_WATTS",
           call("PowerManagementDefaultLimit"), "Power limit at boot"),
    _limit("DEV_ENFORCED_POWER_LIMIT DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS",
           call("EnforcedPowerLimit"), "Power limit in force"),

    Field("DEV_GPU_TEMP DEV_GPU_TEMP_CELSIUS dcgm_gpu_temp", TEMPERATURE,
          "Die temperature, in Celsius.", bounds=bounds.CELSIUS),
    Field("DEV_MEMORY_TEMP DEV_MEMORY_TEMP_CELSIUS dcgm_memory_temp",
          FieldValue("FI_DEV_MEMORY_TEMP"),
          "Temperature of the memory, in Celsius.", units.nonzero_celsius, gpus=Gpus.HBM,
          bounds=bounds.CELSIUS),
    Field("DEV_GPU_TEMP_LIMIT DEV_GPU_TEMP_MARGIN_CELSIUS", call("MarginTemperature"),
          "Degrees Celsius left before the nearest thermal limit; negative beyond it.",
          gpus=Gpus.FROM_ADA, bounds=bounds.CELSIUS_MARGIN),
    _threshold("DEV_GPU_MAX_OP_TEMP DEV_GPU_MAX_OP_TEMP_CELSIUS", "GPU_MAX",
               "Highest die temperature for normal work"),
    _threshold("DEV_MEM_MAX_OP_TEMP DEV_MEMORY_MAX_OP_TEMP_CELSIUS", "MEM_MAX",
               "Highest memory temperature for normal work", Gpus.HBM),
    _threshold("DEV_SLOWDOWN_TEMP DEV_GPU_TEMP_SLOWDOWN_CELSIUS", "SLOWDOWN",
               "Temperature at which the hardware slows down"),
    _threshold("DEV_SHUTDOWN_TEMP DEV_GPU_TEMP_SHUTDOWN_CELSIUS", "SHUTDOWN",
               "Temperature at which the GPU shuts down"),
    *on(
        Gpus.FAN,
        Field("DEV_FAN_SPEED", FAN, "Speed asked of the fan, in percent.",
              bounds=bounds.LOOSE_PERCENT),
        Field("DEV_FAN_SPEED_RATIO", FAN, "Speed asked of the fan, where 1 is full speed.",
              units.percent_to_ratio, bounds=bounds.LOOSE_RATIO),
    ),

    *on(
        Gpus.FROM_BLACKWELL,
        _smoothing("ENABLED", "1 if it is on"),
        _smoothing("PRIV_LVL", "the privilege level"),
        _smoothing("IMM_RAMP_DOWN_ENABLED", "1 if power ramps down at once"),
        _smoothing("APPLIED_TMP_CEIL", "the ceiling in force, in watts", "APPLIED_TMP_CEIL_WATTS"),
        _smoothing("APPLIED_TMP_FLOOR", "the floor in force, in watts", "APPLIED_TMP_FLOOR_WATTS"),
        *_smoothing_in_two_units("MAX_PERCENT_TMP_FLOOR_SETTING", "MAX_TMP_FLOOR_RATIO",
                                 "the highest floor allowed"),
        *_smoothing_in_two_units("MIN_PERCENT_TMP_FLOOR_SETTING", "MIN_TMP_FLOOR_RATIO",
                                 "the lowest floor allowed"),
        *_smoothing_in_two_units("HW_CIRCUITRY_PERCENT_LIFETIME_REMAINING",
                                 "LIFETIME_REMAINING_RATIO", "life left in its circuits"),
        _smoothing("MAX_NUM_PRESET_PROFILES", "how many profiles there are", "MAX_PRESET_PROFILES"),
        _smoothing("ACTIVE_PRESET_PROFILE", "the number of the profile in use"),
        *_smoothing_profile("PROFILE", "the profile's"),
        *_smoothing_profile("ADMIN_OVERRIDE", "the administrator's"),
    ),
)
# fmt: on
