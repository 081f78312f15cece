"""Check that the dashboard can be trusted on this machine.

It times HEAD three times as the dashboard does: twice as it is, and once made slower.
"""

import statistics
import time
from unittest import mock

from asv_benchmarks.benchmarks import reference
from asv_benchmarks.tracking import dashboard, limits, measure, suite, trends
from asv_benchmarks.tracking.worker import export

SHARE = 0.9  # of the benchmarks that must agree, and on which the slowdown must be flagged


def run(only):
    workloads = suite.workloads(suite.matching(only or dashboard.QUICK))
    if not (timed := [group for group in workloads if suite.RATIO in group]):
        raise SystemExit(f"No timing matches {only!r}.")
    tree, runs = export("HEAD"), []
    print("Compiling", flush=True)
    measure.sample_all(tree, [[_timing(group)] for group in timed])
    for title, in_turn in [
        ("First", suite.in_turn),
        ("Second", suite.in_turn),
        ("Slowed", _slowed),
    ]:
        print(f"{title} run", flush=True)
        runs.append(measure.time_all(tree, timed, in_turn))
    return report({group[suite.RATIO]: _timing(group) for group in timed}, *runs)


def report(timings, first, second, slowed):
    """Print each benchmark's changes and the totals. `timings` names the time behind each ratio."""
    print(f"\n{'':48}{'time again':>12}{'ratio again':>13}{'slowed':>8}")
    plain, again, planted = [], [], []
    for name, timing in timings.items():
        if failed := [
            run[name] for run in (first, second, slowed) if not isinstance(run[name], float)
        ]:
            raise SystemExit(f"{name} gave {failed[0]}")
        plain.append(second[timing] / first[timing])
        again.append(second[name] / first[name])
        planted.append(slowed[name] / second[name])
        title = name.replace(f".{suite.RATIO}", "")
        print(f"{title:48}{plain[-1] - 1:>+12.1%}{again[-1] - 1:>+13.1%}{planted[-1] - 1:>+8.1%}")

    def agreeing(changes):
        return sum(max(change, 1 / change) <= limits.AGREEMENT for change in changes)

    def flagged(*history):
        return sum(bool(trends.flag(history, name, suite.RATIO)) for name in timings)

    count, caught = len(timings), flagged(second, slowed)
    print(
        f"\nThe same commit twice: {agreeing(again)} of {count} ratios are within "
        f"{limits.AGREEMENT - 1:.0%} (plain times: {agreeing(plain)}), and "
        f"{flagged(first, second)} are flagged.\nSlowed by {limits.SLOWDOWN - 1:.0%}: {caught} of "
        f"{count} are flagged, and the median change is {statistics.median(planted) - 1:+.1%}."
    )
    return int(min(agreeing(again), caught) < SHARE * count)


def _timing(group):
    return next(name for method, name in group.items() if method.startswith("time"))


def _slowed(name):
    """Take a timing in which the benchmark keeps its core busy for a share of its time more."""
    in_turn = reference.in_turn

    def with_delay(work, *arguments, **options):
        def slower():
            seconds = work()
            return seconds + reference.seconds_of(_spin, (limits.SLOWDOWN - 1) * seconds)

        return in_turn(slower, *arguments, **options)

    with mock.patch.object(reference, "in_turn", with_delay):
        return suite.in_turn(name)


def _spin(seconds):
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        pass
