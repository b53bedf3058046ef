"""Calls that exist in several versions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import pynvml

from exporter.fields.sources import Code

Adapter: TypeAlias = Callable[..., Any]

_OLDER_LIBRARY = (Code.FUNCTION_NOT_FOUND, Code.ARGUMENT_VERSION_MISMATCH)


def first_available(*versions: Adapter) -> Adapter:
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
