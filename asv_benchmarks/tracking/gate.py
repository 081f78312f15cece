"""Compare two commits on the asv suite, in a way that a noisy machine cannot fool.

Each commit runs in a process of its own, and the two take samples in turn, so that both meet
the same noise. What looks worse is tried again in new processes, and fails only if it is worse
every time. Both run the working tree's suite, so a changed workload is no change in fastols.
"""

import functools
import statistics
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

from asv_benchmarks.tracking import limits, suite
from asv_benchmarks.tracking.worker import Failure, Worker, export

TRIALS = 4
SECONDS = 0.6  # of sampling for each timing, in the first trial; later trials take longer
CLEAR_LEAD = 10  # of the ratios that show no change over the others, which ends the sampling
NEW = "new"


def run(base, head, only):
    cases = suite.cases()
    names = [
        name
        for name in suite.matching(only)
        if getattr(cases[name].owner, "gated", True) and cases[name].measure != suite.RATIO
    ]
    if not names:
        raise SystemExit(f"No benchmark of the gate's matches {only!r}.")
    trees = export(base), export(head)

    def trial(suspects, seconds):
        with Worker(trees[0]) as old, Worker(trees[1]) as new:
            for commit, outcome in zip((base, head), _both(old, new, _load), strict=True):
                if outcome:
                    raise SystemExit(f"The suite does not load at {commit}: {outcome}")
            return {
                name: compare(name, cases[name].measure, old, new, seconds) for name in suspects
            }

    faults, added = decide(names, trial)
    if faults:
        print(f"Failed: {head} is worse than {base}.")
        for name, fault in faults.items():
            print(f"  {name} {cases[name].label}".rstrip() + f": {fault}")
        return 1
    print(f"Passed: {head} is no worse than {base} on {len(names) - len(added)} benchmark(s).")
    if added:
        print(f"{len(added)} more had nothing to compare with, since {base} cannot run them.")
    return 0


def decide(names, trial):
    """Return the faults that every trial finds, and the names that the base cannot run."""
    faults, added = dict.fromkeys(names), []
    for number in range(1, TRIALS + 1):
        if faults:
            print(f"Trial {number}: {len(faults)} benchmark(s)", flush=True)
            found = trial(list(faults), number * SECONDS)
            added += [name for name in found if found[name] == NEW]
            faults = {name: fault for name, fault in found.items() if fault not in (None, NEW)}
    return faults, added


def compare(name, measure, old, new, seconds):
    """Return how the new commit is worse, or None if it is not, or NEW if the old cannot say."""
    before, after = _both(old, new, suite.sample, name)
    if isinstance(after, Failure):
        return f"failed with {after}"
    if before is None or isinstance(before, Failure):
        return NEW
    if after is None:
        return "is now skipped"
    if measure in limits.GROWTH_AND_FLOOR:
        return limits.growth(measure, before, after)
    try:
        ratio = slowdown(*(functools.partial(w, suite.sample, name) for w in (old, new)), seconds)
    except Failure as failure:
        return f"failed with {failure}"
    return f"takes {ratio:.2f} times as long" if ratio > limits.SLOWDOWN else None


def slowdown(old, new, seconds):
    """Return the median ratio of neighbouring samples, taken in the order old, new, new, old."""
    ratios, lead, deadline = [], 0, monotonic() + seconds
    while monotonic() < deadline and lead < CLEAR_LEAD:
        first, second, third, fourth = old(), new(), new(), old()
        ratios += [second / first, third / fourth]
        lead += sum(1 if ratio <= limits.AGREEMENT else -1 for ratio in ratios[-2:])
    return statistics.median(ratios)


def _both(old, new, *call):
    """Make an untimed call in both workers at once, so that they compile side by side."""
    with ThreadPoolExecutor(2) as threads:
        return list(threads.map(lambda worker: worker.attempt(*call), (old, new)))


def _load():
    suite.cases()
