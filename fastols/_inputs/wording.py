"""Users' own names and labels, as messages and reports show them."""

import itertools
from collections.abc import Callable, Collection

_MOST_LISTED = 20
_LONGEST_QUOTED = 60


def one_line(name: str) -> str:
    return name if name.isprintable() else repr(name)


def _quoted(name: str) -> str:
    return repr(name[:_LONGEST_QUOTED])


def listed(names: Collection[str], show: Callable[[str], str] = _quoted) -> str:
    """Return a list that stays readable however long it is."""
    shown = ", ".join(map(show, itertools.islice(names, _MOST_LISTED)))
    n_more = len(names) - _MOST_LISTED
    return f"{shown} and {n_more:,} more" if n_more > 0 else shown
