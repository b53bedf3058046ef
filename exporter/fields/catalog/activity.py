"""How busy a GPU is, as a whole and part by part."""

from collections.abc import Iterator

from exporter.fields import bounds, units
from exporter.fields.field import Field, Gpus, MetricType, on
from exporter.model.sources import UTILIZATION, Call, Gpm, call


def _use(percent: str, ratio: str, source: Call, pick: str | int, text: str) -> Iterator[Field]:
    yield Field(percent, source, f"{text}, in percent.", pick=pick, bounds=bounds.PERCENT)
    text = f"{text}, 0 to 1."
    yield Field(ratio, source, text, units.percent_to_ratio, pick, bounds=bounds.RATIO)


def _share(spellings: str, metric: str, text: str, *, per_instance: bool = True) -> Field:
    source = Gpm(f"GPM_METRIC_{metric}")
    return Field(
        spellings,
        source,
        f"{text}, 0 to 1.",
        units.percent_to_ratio,
        per_instance=per_instance,
        bounds=bounds.LOOSE_RATIO,
    )


# fmt: off
FIELDS = (
    *_use("DEV_GPU_UTIL dcgm_gpu_utilization", "DEV_GPU_UTIL_RATIO",
          UTILIZATION, "gpu", "Time with a kernel running"),
    *_use("DEV_MEM_COPY_UTIL dcgm_mem_copy_utilization", "DEV_MEMORY_UTIL_RATIO",
          UTILIZATION, "memory", "Time with memory being read or written"),
    *_use("DEV_ENC_UTIL dcgm_enc_utilization", "DEV_ENC_UTIL_RATIO",
          call("EncoderUtilization"), 0, "Video encoder use"),
    *_use("DEV_DEC_UTIL dcgm_dec_utilization", "DEV_DEC_UTIL_RATIO",
          call("DecoderUtilization"), 0, "Video decoder use"),

    *on(
        Gpus.PROFILED,
        _share("PROF_GR_ENGINE_ACTIVE PROF_GR_ENGINE_UTIL_RATIO dcgm_fi_prof_gr_engine_active",
               "GRAPHICS_UTIL", "Share of time with any work on the GPU"),
        _share("PROF_SM_ACTIVE PROF_SM_UTIL_RATIO dcgm_fi_prof_sm_active",
               "SM_UTIL", "Share of the multiprocessors with work"),
        _share("PROF_SM_OCCUPANCY PROF_SM_OCCUPANCY_RATIO dcgm_fi_prof_sm_occupancy",
               "SM_OCCUPANCY", "Share of the room for warps that is taken"),
        _share("PROF_PIPE_TENSOR_ACTIVE PROF_TENSOR_UTIL_RATIO dcgm_fi_prof_pipe_tensor_active",
               "ANY_TENSOR_UTIL", "Use of the tensor cores"),
        _share("PROF_DRAM_ACTIVE PROF_DRAM_UTIL_RATIO dcgm_fi_prof_dram_active",
               "DRAM_BW_UTIL", "Use of the memory's bandwidth"),
        *(
            _share(f"PROF_PIPE_{pipe}_ACTIVE PROF_{pipe}_UTIL_RATIO", f"{pipe}_UTIL",
                   f"Use of the {pipe} units, tensor cores aside")
            for pipe in ("FP64", "FP32", "FP16")
        ),
        _share("PROF_PIPE_INT_ACTIVE PROF_INT_UTIL_RATIO", "INTEGER_UTIL",
               "Use of the integer units"),
        *(
            _share(f"PROF_PIPE_TENSOR_{pipe}_ACTIVE PROF_{pipe}_UTIL_RATIO", f"{pipe}_TENSOR_UTIL",
                   f"Use of the tensor cores for {numbers}")
            for pipe, numbers in
            {"IMMA": "integers", "HMMA": "half precision", "DFMA": "double precision"}.items()
        ),
        *(
            _share(f"PROF_{engine}{n}_ACTIVE PROF_{engine}_UTIL_{n}_RATIO", f"{engine}_{n}_UTIL",
                   f"Use of {text} {n}", per_instance=False)
            for engine, count, text in (
                ("NVDEC", 8, "video decoder"),
                ("NVJPG", 8, "JPEG decoder"),
                ("NVOFA", 2, "optical flow engine"),
            )
            for n in range(count)
        ),
    ),
    *on(
        Gpus.FROM_HOPPER,
        *(
            Field(f"PROF_{place}MEM_CACHE_{outcome}{suffix}",
                  Gpm(f"GPM_METRIC_{place}MEM_CACHE_{outcome}"),
                  f"Accesses to {memory} that {verb} the cache, {unit}.", convert, bounds=limits)
            for place, memory in {"HOST": "host memory", "PEER": "other GPUs' memory"}.items()
            for outcome, verb in {"HIT": "hit", "MISS": "missed"}.items()
            for suffix, unit, convert, limits in (
                ("", "in percent", int, bounds.LOOSE_PERCENT),
                ("_RATIO", "0 to 1", units.percent_to_ratio, bounds.LOOSE_RATIO),
            )
        ),
        Field("PROF_SM_CYCLES_ELAPSED_TOTAL", Gpm("GPM_METRIC_SM_CYCLES_ELAPSED"),
              "Multiprocessor cycles, busy or not.", int, kind=MetricType.COUNTER),
        *(
            Field(f"PROF_{unit}_CYCLES_ACTIVE_TOTAL",
                  Gpm(f"GPM_METRIC_{'INTEGER' if unit == 'INT' else unit}_CYCLES_ACTIVE"),
                  f"Cycles in which the {unit} units were busy.", int, kind=MetricType.COUNTER)
            for unit in ("SM", "MMA", "DMMA", "HMMA", "IMMA", "DFMA", "INT", "FP64", "FP32", "FP16")
        ),
    ),
)
# fmt: on
