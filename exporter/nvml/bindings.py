"""The functions and structs of `pynvml`, where one that it lacks is a missing function.

NVIDIA removes deprecated names from its bindings. Calling such a name through this module raises
what an old library without that function would, so it costs one field and not the worker.
"""

from typing import Any, NoReturn

import pynvml


def missing(*_: object) -> NoReturn:
    raise pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


def has(name: str) -> bool:
    """Return whether both the bindings and the loaded library have this function."""
    return hasattr(pynvml, name) and hasattr(pynvml.nvmlLib, name)


def call_directly(name: str, *args: Any) -> int:
    """Call the library's function with arguments that are ready for C, and return its code."""
    code: int = getattr(pynvml.nvmlLib, name, missing)(*args)
    return code


def __getattr__(name: str) -> Any:
    if not name.startswith(("nvml", "c_nvml")):
        raise AttributeError(name)
    return globals().setdefault(name, getattr(pynvml, name, missing))
