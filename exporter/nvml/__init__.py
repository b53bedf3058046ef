"""What runs inside a worker: the only code that calls NVML. It is handed its library."""

from exporter.util import lean

with lean.without_find_library():
    import pynvml  # noqa: F401
