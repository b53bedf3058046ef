"""Make one NVML call and turn whatever happens into an answer."""

from collections.abc import Callable
from functools import cache
from typing import Any

import pynvml

from exporter.fields.sources import Answer, Call, Failure, is_system
from exporter.nvml import abi
from exporter.nvml.adapters import ADAPTERS

Handle = Any

_failure = cache(Failure)  # one object for each code, which is then sent only once a reading


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, or a Failure in place of its exception."""
    try:
        return function(*args)
    except pynvml.NVMLError as error:
        return _failure(error.value)
    except UnicodeDecodeError as error:  # the bindings are strict about the driver's text
        return error.object.decode(errors="replace")


def ask(handle: Handle, call: Call) -> Answer:
    function, takes_handle, args = _resolve(call)
    result = attempt(function, handle, *args) if takes_handle else attempt(function, *args)
    return result if isinstance(result, Failure) else abi.plain(result)


@cache
def _resolve(call: Call) -> tuple[Callable[..., Any], bool, list[int]]:
    prefix = "nvml" if is_system(call) else "nvmlDeviceGet"
    function = ADAPTERS.get(call.function) or getattr(pynvml, prefix + call.function)
    return function, not is_system(call), [abi.constant(arg) for arg in call.args]
