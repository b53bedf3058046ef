"""Make one NVML call and turn whatever happens into an answer."""

from collections.abc import Callable
from typing import Any

import pynvml

from exporter.fields.sources import Answer, Call, Failure, is_system
from exporter.nvml import abi
from exporter.nvml.adapters import ADAPTERS

Handle = Any


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, or a Failure in place of its exception."""
    try:
        return function(*args)
    except pynvml.NVMLError as error:
        return Failure(error.value)
    except UnicodeDecodeError as error:  # the bindings are strict about the driver's text
        return error.object.decode(errors="replace")


def ask(handle: Handle, call: Call) -> Answer:
    args = [abi.constant(arg) for arg in call.args]
    prefix, args = ("nvml", args) if is_system(call) else ("nvmlDeviceGet", [handle, *args])
    function = ADAPTERS.get(call.function) or getattr(pynvml, prefix + call.function)
    result = attempt(function, *args)
    return result if isinstance(result, Failure) else abi.plain(result)
