"""How large fits gain from threads, and the shares of their work that cannot."""

import collections
import contextlib
import functools
import statistics
import threading
import time
import timeit
from unittest import mock

import numpy as np

import fastols
from asv_benchmarks.benchmarks import problems
from asv_benchmarks.board import docs, machine
from fastols._engine import segments, threads
from fastols._engine.moments import accumulate, algebra, relay
from fastols._engine.rows.block import MERGE_SCRATCH
from fastols._jit.decorator import declared

_SHAPES = [(10**7, 5), (10**6, 20), (5 * 10**6, 20), (10**6, 50), (300_000, 200), (20_000, 1000)]
_REPEATS = 5


def _seconds(call, n_threads):
    fastols.set_num_threads(n_threads)
    call()
    return min(timeit.repeat(call, number=1, repeat=_REPEATS))


@contextlib.contextmanager
def _wrapping(kernels, wrapper):
    """Send Python's calls of some compiled kernels through a wrapper."""
    entries = {kernel: kernel.__call__ for kernel in kernels}
    try:
        for kernel, entry in entries.items():
            kernel.__call__ = functools.partial(wrapper, entry)
        yield
    finally:
        for kernel, entry in entries.items():
            kernel.__call__ = entry


def seconds_in_python(call):
    """Return the CPU time of all threads outside kernels, which bounds that under the GIL."""
    spent, since = collections.defaultdict(float), {}

    def timed(entry, *arguments):
        thread, now = threading.get_ident(), time.thread_time()
        spent[thread] += now - since.get(thread, now)
        result = entry(*arguments)
        since[thread] = time.thread_time()
        return result

    def sample():
        timed(lambda: None)
        spent.clear()
        call()
        timed(lambda: None)
        return sum(spent.copy().values())

    with _wrapping(declared, timed):
        sample()  # after which the helpers too are inside the wrapper
        return statistics.median(sample() for _ in range(_REPEATS))


def serial_seconds(call):
    """Return the time outside the stretches that threads share, and that of the merges inside."""
    shared, merges, share = [], [], threads.share

    def timed(function, *arguments):
        started = time.perf_counter()
        function(*arguments)
        shared.append(time.perf_counter() - started)

    def timed_lap(entry, plan, total, source, room, first, last, *crew):
        timed(entry, plan, total, source, room, first, last, *crew)
        merges.extend([total] * (last - first))

    def timed_share(work, tasks, n_threads):
        (functools.partial(timed, share) if n_threads > 1 else share)(work, tasks, n_threads)

    def sample():
        shared.clear()
        merges.clear()
        alone = timeit.timeit(call, number=1) - sum(shared)
        if not merges:
            return alone
        part = merges[0]
        room = np.empty(MERGE_SCRATCH * part.size)
        merge = functools.partial(algebra.merge, algebra.copied(part), part, room)
        return alone + len(merges) * min(timeit.repeat(merge, number=1, repeat=_REPEATS))

    with contextlib.ExitStack() as stack:
        stack.enter_context(_wrapping([relay._run_lap], timed_lap))
        for module in (threads, segments, accumulate):
            stack.enter_context(mock.patch.object(module, "share", timed_share))
        return statistics.median(sample() for _ in range(_REPEATS))


def run(write):
    most, heading = fastols.get_num_threads(), f"Machine: {machine.hardware()}.\n"
    counts = sorted({most, *(2**power for power in range(most.bit_length()))} - {1})
    titles = ["fit", "1 thread", *(f"{count} threads" for count in counts)]
    lines = [heading, docs.table_head([*titles, "serial", "under the GIL"])]
    print(*lines, sep="\n")
    for shape in _SHAPES:
        call = functools.partial(fastols.fit, *problems.regression(*shape, "plain")[:2])
        alone = _seconds(call, 1)
        gains = [f"{alone / _seconds(call, count):.2f}×" for count in counts]
        fastols.set_num_threads(max(most, 2))
        call()
        shares = [f"{measure(call) / alone:.2%}" for measure in (serial_seconds, seconds_in_python)]
        name = "{:,} x {:,}".format(*shape)
        lines.append(docs.table_line([name, f"{alone * 1e3:.3g} ms", *gains, *shares]))
        print(lines[-1], flush=True)
    if write:
        docs.replace_section("performance.md", "scaling", "\n".join(lines))
