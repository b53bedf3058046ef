"""Between ctypes objects and plain Python values."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pynvml

# The member of nvmlValue_t to read, by nvmlValueType_t.
VALUE_MEMBERS = dict(enumerate(("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")))

_PLAIN = (int, float, str, type(None))


@cache
def constant(name: str | int) -> int:
    """The value of `NVML_<name>`. A number stands for itself."""
    return name if isinstance(name, int) else int(getattr(pynvml, f"NVML_{name}"))


@cache
def is_defined(name: str | int) -> bool:
    """Whether the bindings have this constant."""
    return isinstance(name, int) or hasattr(pynvml, f"NVML_{name}")


def plain(value: Any) -> Any:
    """A copy made of numbers, text, lists and dicts, which can be sent and saved."""
    kind = type(value)  # `isinstance` would run the accessor of the bindings' structs
    if issubclass(kind, _PLAIN):
        return value
    if issubclass(kind, ctypes.Structure):
        return {name: plain(get(value)) for name, get in _getters(kind).items()}
    if getattr(kind, "_type_", None) is ctypes.c_ubyte:  # an array of them, as for a UUID
        return list(bytes(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, pynvml.c_nvmlValue_t):
        return {"ullVal": value.ullVal}  # the widest member carries the others' bits
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    if hasattr(value, "value"):  # a C scalar, or a buffer of text
        return plain(value.value)
    return [plain(item) for item in value]


@cache
def _getters(kind: Any) -> dict[str, Callable[[Any], Any]]:
    """Return the members' getters. The bindings' own accessor raises on text that is not UTF-8."""
    return {name: getattr(kind, name).__get__ for name, *_ in kind._fields_ if name != "version"}


def fill(target: Any, value: Any) -> None:
    """Write a plain value into a ctypes object: the reverse of `plain`."""
    if isinstance(value, dict):
        for name, member in value.items():
            if isinstance(member, dict | list):
                fill(getattr(target, name), member)
            else:
                setattr(target, name, member)
    elif isinstance(value, list):
        for position, item in enumerate(value[: len(target)]):
            if isinstance(item, dict):
                fill(target[position], item)
            else:
                target[position] = item
    else:
        target.value = value.encode() if isinstance(value, str) else value


def split(args: Sequence[Any]) -> tuple[tuple[int, ...], list[Any]]:
    """Sort a C call's arguments into the numbers it is given and the objects it fills in."""
    inputs: list[int] = []
    outputs: list[Any] = []
    for arg in args:
        if isinstance(request := getattr(arg, "_obj", None), pynvml.c_nvmlPRMCounterList_v1_t):
            counter = request.counters[0]  # asked for one at a time; it holds question and answer
            inputs += [counter.inputValue.localPort, counter.counterId]
            outputs.append(counter.outputValue)
        elif hasattr(arg, "_obj"):  # byref
            outputs.append(arg._obj)
        elif isinstance(arg, ctypes.Array):
            outputs.append(arg)
        elif arg is None or isinstance(arg, ctypes._Pointer):
            continue
        elif not (outputs and isinstance(outputs[-1], ctypes.Array)):  # else a buffer's length
            inputs.append(plain(arg))
    return tuple(inputs), outputs


def short_name(function: str) -> str:
    """How catalog rows and node files name a C function."""
    return function.removeprefix("nvmlDeviceGet").removeprefix("nvml")
