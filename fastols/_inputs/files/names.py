"""Find a file's columns by name."""

from collections import Counter
from collections.abc import Sequence

from ..wording import listed


def positions(path: str, names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Return where each wanted column is among a file's `names`, which must hold it once."""
    counts = Counter(names)
    if lacking := [name for name in wanted if not counts[name]]:
        raise ValueError(f"{path!r} has no column {listed(lacking)}. It has {listed(names)}.")
    if repeated := [name for name in wanted if counts[name] > 1]:
        raise ValueError(
            f"{path!r} has more than one column named {listed(repeated)}. Rename all but one."
        )
    position = {name: j for j, name in enumerate(names)}
    return [position[name] for name in wanted]
