"""Benchmark a range of commits with asv, and publish its pages."""

import subprocess
import sys

from .suite import HOME


def _asv(*arguments):
    return subprocess.run([sys.executable, "-m", "asv", *arguments], cwd=HOME).returncode


def run(commits, only):
    chosen = ["--bench", only] if only else []
    status = _asv("machine", "--yes") or _asv(
        "run", "--skip-existing-successful", "--show-stderr", *chosen, commits
    )
    if status not in (
        0,
        2,
    ):  # 2 says that some benchmarks failed, which leaves the rest worth seeing
        return status
    status = _asv("publish") or status
    print(f"To see the dashboard, run `asv preview` in {HOME}.")
    return status
