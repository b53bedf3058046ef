"""Call the bindings, and turn whatever happens into an answer."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import pynvml

from exporter.model.sources import NO_BINDING, UNSUPPORTED, Code, Failure

Handle: TypeAlias = Any
Adapter: TypeAlias = Callable[..., Any]

_OLDER_LIBRARY = (Code.FUNCTION_NOT_FOUND, Code.ARGUMENT_VERSION_MISMATCH)
_failure = cache(Failure)  # so that a reading pickles each code once


def attempt(function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, or a Failure in place of its exception."""
    try:
        return function(*args)
    except pynvml.NVMLError as error:
        return _failure(error.value)
    except AttributeError as error:
        if error.obj is not pynvml:
            raise
        return NO_BINDING  # a constant or a struct that the bindings no longer have
    except UnicodeDecodeError as error:  # the bindings are strict about the driver's text
        return error.object.decode(errors="replace")


def first_available(*versions: Adapter) -> Adapter:
    """Step through the versions of a call until the library has one, and stay with that."""
    remaining = list(versions)

    def call(*args: Any) -> Any:
        while type(result := attempt(remaining[0], *args)) is Failure:
            if result.code not in _OLDER_LIBRARY or len(remaining) == 1:
                raise pynvml.NVMLError(result.code)
            del remaining[0]
        return result

    return call


def entry_failure(code: int) -> Failure:
    """Within a batch, an id or a link that the driver does not know is an invalid argument."""
    return UNSUPPORTED if code == Code.INVALID_ARGUMENT else _failure(code)
