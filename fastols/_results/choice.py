"""Which coefficients a table or a plot shows, and under what text."""

import fnmatch
from collections.abc import Callable, Mapping, Sequence

from .._inputs.wording import listed, one_line
from .hypothesis import without_levels

Patterns = str | Sequence[str] | None


def chosen(
    names: Sequence[str],
    keep: Patterns,
    drop: Patterns,
    groups: Mapping[str, Sequence[str]] | None = None,
) -> list[str]:
    """Return the names that `keep` matches, in its order, less those that `drop` matches.

    A pattern is a name, else a category or one of `groups`, else text in which only * is special.
    """

    def matches(pattern: str) -> list[str]:
        if pattern in names:
            return [pattern]
        group = set((groups or {}).get(pattern, ()))
        members = [name for name in names if name in group or without_levels(name) == pattern]
        glob = str(pattern).replace("[", "[[]").replace("?", "[?]")
        return members or [name for name in names if fnmatch.fnmatchcase(name, glob)]

    kept = list(names) if keep is None else []
    for pattern in _each(keep):
        if not (found := matches(pattern)):
            raise ValueError(f"`keep` has {pattern!r}, which matches none of {listed(names)}.")
        kept += found
    dropped = {name for pattern in _each(drop) for name in matches(pattern)}
    return [name for name in dict.fromkeys(kept) if name not in dropped]


def labelling(labels: Mapping[str, str] | None) -> Callable[[str], str]:
    """Return a function from a name to the line of text that stands for it."""
    if not (labels is None or hasattr(labels, "get")):
        raise TypeError(f"`labels` must be a dict from names to text; got {type(labels).__name__}.")
    return lambda name: one_line(str(name if labels is None else labels.get(name, name)))


def _each(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(() if patterns is None else patterns)
