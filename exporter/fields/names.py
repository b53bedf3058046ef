"""Field names as people type them."""

import difflib
import heapq

from exporter.fields.catalog import BY_NAME

# Where two names differ only in case, the upper-case one is the likelier intent.
_BY_FOLDED = {name.casefold(): name for name in sorted(BY_NAME, reverse=True)}
_SHORTLIST = 40


def proper_spelling(typed: str) -> str | None:
    """The catalog's name for what was typed in any letter case, if there is one."""
    return typed if typed in BY_NAME else _BY_FOLDED.get(typed.casefold())


def _distinctive(name: str) -> str:
    """Without the prefix that makes every name look like every other."""
    return name.casefold().removeprefix("dcgm_").removeprefix("fi_")


def nearest(typed: str) -> str:
    """The valid name that looks most like this one."""
    names = {_distinctive(name): name for name in _BY_FOLDED.values() if name.isupper()}
    wanted = _distinctive(typed[:100])
    matcher = difflib.SequenceMatcher(b=wanted)

    def letters_in_common(name: str) -> float:
        matcher.set_seq1(name)
        return matcher.quick_ratio()

    # Comparing it properly with every name is slow enough for a bad file to delay the start.
    shortlist = heapq.nlargest(_SHORTLIST, names, key=letters_in_common)
    return names[difflib.get_close_matches(wanted, shortlist, n=1, cutoff=0)[0]]
