"""What a machine's history says: which benchmarks got worse, and where each family is heading.

A history is a list with a dict of results for each commit, the oldest first.
"""

import statistics

from asv_benchmarks.tracking import limits, suite

RECENT = 5  # results, whose median is what the newest is compared with


def usual(history, name):
    """Return the median of a case's last few results before the newest commit, if it has any."""
    earlier = [results[name] for results in history[:-1] if isinstance(results.get(name), float)]
    return statistics.median(earlier[-RECENT:]) if earlier else None


def change(history, name):
    before, after = usual(history, name), history[-1].get(name)
    return after / before if before and isinstance(after, float) else None


def flag(history, name, measure):
    """Return how a case is worse at the newest commit, if it is."""
    if name not in history[-1]:
        return None
    before, after = usual(history, name), history[-1][name]
    if isinstance(after, str):
        return f"failed with {after}"
    if before is None:
        return None
    if after is None:
        return "is now skipped"
    if measure in limits.GROWTH_AND_FLOOR:
        return limits.growth(measure, before, after)
    if measure == suite.RATIO and after > limits.FLAGGED * before:
        return f"takes {after / before - 1:.0%} longer"
    return None


def index(history, names):
    """Return the level of some ratios at each commit, from 1 at the first that has any.

    Each step is the geometric mean of their changes since each was last measured, so a benchmark
    that comes or goes moves nothing.
    """
    levels, level, offsets = [], 1.0, {}
    for results in history:
        here = {name: results[name] for name in names if isinstance(results.get(name), float)}
        if known := [here[name] / offsets[name] for name in here if name in offsets]:
            level = statistics.geometric_mean(known)
        offsets |= {name: ratio / level for name, ratio in here.items()}
        levels.append(level if here else None)
    return levels
