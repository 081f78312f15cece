"""Compare two commits on the asv suite, in a way that a noisy machine cannot fool.

Each commit runs in a process of its own, and the two take samples in turn, so that both meet
the same noise. What looks worse is tried again in new processes, and fails only if it is worse
every time.
"""

import contextlib
import io
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from asv_benchmarks.tracking import suite

TRIALS = 4
SECONDS = 0.6  # of sampling for each timing, in the first trial; later trials take longer
SLOWDOWN = 1.15

# A change to the order of sums moves an error severalfold. Below the floor, nothing counts.
GROWTH_AND_FLOOR = {"track_error": (10, 1e-14), "track_memory": (1.5, 1e6)}


def run(base, head, only):
    names = [
        name
        for name, case in suite.cases().items()
        if getattr(case.owner, "gated", True) and re.search(only or "", name)
    ]
    if not names:
        raise SystemExit(f"No benchmark matches {only!r}.")
    with tempfile.TemporaryDirectory() as folder:
        old_tree = _export(base, Path(folder, "base"))
        new_tree = _export(head, Path(folder, "head"))
        suspects = dict.fromkeys(names)
        for trial in range(1, TRIALS + 1):
            print(f"Trial {trial}: {len(suspects)} benchmark(s)", flush=True)
            with _sampler(old_tree) as old, _sampler(new_tree) as new:
                suspects = {
                    name: fault
                    for name in suspects
                    if (fault := _compare(name, old, new, trial * SECONDS))
                }
            if not suspects:
                print(f"Passed: {head} is no worse than {base} on {len(names)} benchmark(s).")
                return 0
    print(f"Failed: {head} is worse than {base}.")
    for name, fault in suspects.items():
        print(f"  {name}: {fault}")
    return 1


def _compare(name, old, new, seconds):
    """Return how the new commit is worse, if it is."""
    try:
        after = new(name)
    except Exception as error:
        return f"raised {error!r}"
    try:
        before = old(name)
    except Exception:
        before = None
    if before is None:  # the base lacks the feature
        return None
    if after is None:
        return "is now skipped"
    if tracked := GROWTH_AND_FLOOR.get(suite.cases()[name].benchmark.func.__name__):
        growth, floor = tracked
        if after <= max(growth * before, floor):
            return None
        return f"grew from {before:.3g} to {after:.3g}"
    ratio = slowdown(lambda: old(name), lambda: new(name), seconds)
    return f"takes {ratio:.2f} times as long" if ratio > SLOWDOWN else None


def slowdown(old, new, seconds):
    """Return the median ratio of neighbouring samples, taken in the order old, new, new, old."""
    ratios, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        first, second, third, fourth = old(), new(), new(), old()
        ratios += [second / first, third / fourth]
    return statistics.median(ratios)


def _export(commit, folder):
    archive = subprocess.run(
        ["git", "archive", "--end-of-options", commit, "fastols"],
        cwd=suite.HOME.parent,
        capture_output=True,
    )
    if archive.returncode:
        raise SystemExit(f"Cannot read fastols at {commit!r}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    return folder


@contextlib.contextmanager
def _sampler(tree):
    """Yield a function that takes samples in a process whose fastols is the one in `tree`."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _adopt, (str(tree),)) as pool:
        yield lambda name: pool.submit(suite.sample, name).result()


def _adopt(tree):
    sys.path.insert(0, tree)
    os.environ["PYTHONPATH"] = tree
    import fastols

    assert fastols.__file__.startswith(tree), fastols.__file__
