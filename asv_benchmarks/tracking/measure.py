"""Measure one version of fastols on the suite.

A result is a number, None for a case that is skipped, or the text of a failure.
"""

import math
import queue
import statistics
from concurrent.futures import ThreadPoolExecutor

from asv_benchmarks.tracking import git, suite
from asv_benchmarks.tracking.worker import Failure, Worker

# Each round is a new process, and meets each benchmark at another moment.
FEWEST_ROUNDS, MOST_ROUNDS = 5, 9
SETTLED = 1.04  # the spread of the rounds, but for the two extremes, that needs no more
_N_WORKERS = 2  # for what is not timed; each may hold gigabytes


def measure(tree, workloads):
    """Return the result of every case of the workloads, by name."""
    cases = suite.cases()
    print(f"  digits and memory of {len(workloads)} workload(s)", flush=True)
    untimed = [[name for name in group.values() if not cases[name].is_timed] for group in workloads]
    return sample_all(tree, untimed) | time_all(tree, workloads)


def sample_all(tree, groups):
    """Sample each case once. Several workers share the groups, and so the compiling."""
    results, left = {}, queue.SimpleQueue()
    for group in [*groups, *[None] * _N_WORKERS]:
        left.put(group)

    def work(_):
        with Worker(tree) as worker:
            for group in iter(left.get, None):
                results.update(
                    {name: _result(worker.attempt(suite.sample, name)) for name in group}
                )

    with ThreadPoolExecutor(_N_WORKERS) as threads:
        list(threads.map(work, range(_N_WORKERS)))
    return results


def time_all(tree, workloads, in_turn=suite.in_turn):
    """Return the time and the ratio of each workload, as trimmed means of several rounds."""
    timed = {group[suite.RATIO]: group for group in workloads if suite.RATIO in group}
    rounds, results = {name: [] for name in timed}, {}
    for number in range(1, MOST_ROUNDS + 1):
        if not (unsettled := [name for name in timed if not is_settled(rounds[name])]):
            break
        print(f"  round {number}: {len(unsettled)} timing(s)", flush=True)
        with Worker(tree) as worker:
            for name in unsettled:
                rounds[name].append(worker.attempt(in_turn, name))
    for name, group in timed.items():
        seconds = ratio = _result(last := rounds[name][-1])
        if isinstance(last, tuple):
            seconds, ratio = map(_trimmed_mean, zip(*rounds[name], strict=True))
        results |= {group[measure]: seconds for measure in group if measure.startswith("time")}
        results[name] = ratio
    return results


def is_settled(rounds):
    if rounds and not isinstance(rounds[-1], tuple):
        return True
    if len(rounds) < FEWEST_ROUNDS:
        return False
    ratios = sorted(ratio for _, ratio in rounds)
    return ratios[-2] <= SETTLED * ratios[1]


def _trimmed_mean(values):
    return statistics.fmean(sorted(values)[1:-1] or values)


def _result(outcome):
    if isinstance(outcome, float) and not math.isfinite(outcome):
        return f"the value {outcome}"
    return str(outcome) if isinstance(outcome, Failure) else outcome


def smoke():
    cases, groups = suite.cases(), {}
    for name, case in cases.items():
        if "large" not in case.params and case.measure != suite.RATIO:
            groups.setdefault(case.title.partition(".")[0], []).append(name)
    results = sample_all(git.ROOT, groups.values())
    if faults := [
        f"{name} gave {value}"
        for name, value in results.items()
        if not (isinstance(value, float) and value > 0)
    ]:
        raise SystemExit("\n".join(faults))
    print(f"Ran {len(results)} benchmarks.")
