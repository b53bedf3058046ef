"""Regular expressions that users wrote for Go."""

import re
import warnings


def compiled(pattern: str) -> re.Pattern[str]:
    """Raise ValueError for one that Python cannot read, or would read in another way."""
    try:
        with warnings.catch_warnings(action="error"):  # Go's [[:alpha:]] would be misread
            return re.compile(pattern)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        cause = str(error)  # It may quote a character of the pattern, such as a line break.
        raise ValueError(cause if cause.isprintable() else ascii(cause)) from error
