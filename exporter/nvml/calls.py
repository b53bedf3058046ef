"""Make one NVML call and turn whatever happens into an answer."""

from collections.abc import Callable
from typing import Any

import pynvml

from exporter.fields.sources import UNSUPPORTED, Answer, Call, Code, Failure
from exporter.nvml import abi

Handle = Any

_OLDER_LIBRARY = (Code.FUNCTION_NOT_FOUND, Code.ARGUMENT_VERSION_MISMATCH)


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, or a Failure in place of its exception."""
    try:
        return function(*args)
    except pynvml.NVMLError as error:
        return Failure(error.value)
    except UnicodeDecodeError as error:  # the bindings are strict about the driver's text
        return error.object.decode(errors="replace")


def entry_failure(code: int) -> Failure:
    """Within a batch, an id or a link that the driver does not know is an invalid argument."""
    return UNSUPPORTED if code == Code.INVALID_ARGUMENT else Failure(code)


def first_available(*versions: Callable[..., Any]) -> Callable[..., Any]:
    """Step through the versions of a call until the library has one, and stay with that."""
    remaining = list(versions)

    def call(*args: Any) -> Any:
        while True:
            try:
                return remaining[0](*args)
            except pynvml.NVMLError as error:
                if error.value not in _OLDER_LIBRARY or len(remaining) == 1:
                    raise
                del remaining[0]

    return call


# Calls that need more than the binding of the same name.
ADAPTERS: dict[str, Callable[..., Any]] = {
    "MemoryInfo": first_available(
        lambda handle: pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2),
        pynvml.nvmlDeviceGetMemoryInfo,  # before driver 510: `used` includes the reserve
    ),
    "Temperature": first_available(
        pynvml.nvmlDeviceGetTemperature,  # deprecated, but the only one before driver 570
        pynvml.nvmlDeviceGetTemperatureV,
    ),
}


def is_system(source: object) -> bool:
    """Whether this is about the node, and so takes no handle."""
    return isinstance(source, Call) and source.function.startswith("System")


def ask(handle: Handle, call: Call) -> Answer:
    args = [abi.constant(arg) for arg in call.args]
    prefix, args = ("nvml", args) if is_system(call) else ("nvmlDeviceGet", [handle, *args])
    function = ADAPTERS.get(call.function) or getattr(pynvml, prefix + call.function)
    result = attempt(function, *args)
    return result if isinstance(result, Failure) else abi.plain(result)
