"""Benchmark a range of commits with asv, and publish its pages."""

import subprocess
import sys

from asv_benchmarks.tracking.suite import HOME

_SOME_FAILED = 2  # asv's status if some benchmarks failed, which leaves the rest worth seeing


def _asv(*arguments):
    return subprocess.run([sys.executable, "-m", "asv", *arguments], cwd=HOME).returncode


def run(commits, only):
    chosen = ["--bench", only] if only else []
    status = _asv("machine", "--yes")
    if status == 0:
        status = _asv("run", "--skip-existing-successful", "--show-stderr", *chosen, commits)
    if status not in (0, _SOME_FAILED):
        return status
    status = _asv("publish") or status
    print(f"To see the dashboard, run `asv preview` in {HOME}.")
    return status
