"""Regular expressions that users wrote for Go."""

import re
import warnings

from exporter.util.escapes import printable


def compiled(pattern: str) -> re.Pattern[str]:
    """Raise ValueError for one that Python cannot read, or would read in another way."""
    try:
        with warnings.catch_warnings(action="error"):  # Go's [[:alpha:]] would be misread
            return re.compile(pattern)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        raise ValueError(printable(str(error))) from error  # It may quote the pattern.
