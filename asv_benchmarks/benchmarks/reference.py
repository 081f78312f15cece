"""Fixed work that meets the same noise as a benchmark, because the two are timed in turn.

No one probe serves all. A busy neighbour on the same core slows the interpreter and arithmetic.
When the host moves a virtual machine's cores apart, threads that work together slow down by a
tenth, while reading memory speeds up by a third. So a reference is a blend of probes, chosen by
the benchmark's shape alone: nothing that fastols does can change it.
"""

import functools
import math
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

SECONDS = 0.2


def seconds_of(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def in_new_process(statement, setup=""):
    script = f"import timeit; print(timeit.timeit({statement!r}, {setup!r}, number=1))"
    return float(subprocess.check_output([sys.executable, "-P", "-c", script]))


def in_turn(work, blend, seconds=SECONDS):
    """Return the time of `work`, and its ratio to a weighted geometric mean of probes.

    `work` and the probes return their own times. Each is judged by its lower quartile, since an
    interruption only ever adds time.
    """
    turns, deadline = [], time.perf_counter() + seconds
    while not turns or time.perf_counter() < deadline:
        turns.append([work(), *(probe() for probe in blend)])
    own, *probes = np.quantile(turns, 0.25, axis=0).tolist()
    return own, own / math.prod(map(pow, probes, blend.values()))


def is_cached(shape):
    return math.prod(shape[:2]) < 10**6


def blend_for(size, shape, X=None):
    """Return the probes for a benchmark, each with the share of its time that it stands for.

    The shares come from regressing the logs of benchmarks' times on those of the probes. A tall `X`
    is what they read, since some pages of a virtual machine's memory are slower than others.
    """
    n_cells, reading, waiting = math.prod(shape[:2]), 0.0 if is_cached(shape) else 0.17, 0.0
    if n_cells >= 10**7 and len(shape) == 2:  # a plain X, with less arithmetic the narrower it is
        reading += 3.8 / (5 + shape[1])
        waiting = 0.4 * (1 - reading)  # on memory's latency, which one thread alone shows
    threaded = 0.9 if n_cells >= 10**5 else 0.6 if size == "large" else 0.0
    computing = 1 - reading - waiting
    is_own = waiting and isinstance(X, np.ndarray) and X.flags.forc
    values = (X if is_own else _ones(2**24 if reading else 0)).ravel("K")
    blend = {
        _interpreting: computing * (1 - threaded) / 2,
        _multiplying: computing * (1 - threaded) / 2,
        _multiplying_on_threads: computing * threaded,
        lambda: seconds_of(np.max, values[: len(values) // 4]): waiting,
        lambda: seconds_of(_share, np.max, np.array_split(values, 32)): reading,
    }
    return {probe: share for probe, share in blend.items() if share}


def starting():
    return in_new_process("import numpy")


def _probe(work):
    """Time the second of two runs, as the benchmark has just had the caches."""

    def probe():
        work()
        return seconds_of(work)

    return probe


@_probe
def _interpreting():
    rows = np.ones((100, 5))
    for _ in range(150):
        X, sums = np.asarray(rows), np.empty(6)
        facts = {"n_rows": X.shape[0], "is_array": isinstance(X, np.ndarray)}
        np.add(X[0], X[1], out=sums[1:])
        sorted(str(fact) for fact in facts.values())


def _multiply(_=None):
    """Multiply matrices so small that BLAS starts no threads, whose spinning would be noise."""
    stack = _ones(24, 56, 56)
    np.matmul(stack, stack[0])


_multiplying = _probe(_multiply)


def _multiplying_on_threads():
    return seconds_of(_share, _multiply, range(8 * _n_threads()))


def _share(work, tasks):
    def drain():
        for task in left:
            work(task)

    left = iter(list(tasks))
    helpers = [_pool().submit(drain) for _ in range(_n_threads() - 1)]
    drain()
    for helper in helpers:
        helper.result()


def _n_threads():
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


@functools.cache
def _pool():
    return ThreadPoolExecutor(_n_threads())


@functools.cache
def _ones(*shape):
    return np.ones(shape)
