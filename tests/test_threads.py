"""The helper threads, and the compiled loop in which they sum segments."""

import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import ordinary

import fastols
from fastols._engine.moments import accumulate, relay
from fastols._engine.rows.block import N_ROWS
from fastols._inputs.clusters import read_problem


def rows_of(X, y):
    return read_problem(X, y, None, None, False)[0]


def repeated(n_rows, n_cols):
    """Return rows that take no memory."""
    X = np.broadcast_to(np.arange(1.0, 1 + n_cols), (n_rows, n_cols))
    return rows_of(X, np.broadcast_to(1.0, n_rows))


@pytest.fixture
def planned(monkeypatch):
    """Return a function that gives the plan for a shape, and sums nothing."""
    monkeypatch.setattr(accumulate, "sum_in_relay", lambda plan, *_: plan)
    return lambda *shape, precise=False: accumulate.accumulate(repeated(*shape), precise=precise)


@pytest.mark.parametrize(
    "shape", [(10_000, 5), (2049, 40), (3000, 130), (70_001, 9), (600_000, 20), (40_000, 105)]
)
@pytest.mark.parametrize("precise", [False, True])
def test_the_sums_have_the_same_bits_on_any_number_of_threads(rng, shape, precise):
    X, y = ordinary(rng, *shape)
    X[: len(X) // 3, 0] = np.nan  # whole segments are then empty
    rows, results = read_problem(X, y, None, None, True)[0], []
    for n_threads in (1, 2, 3, 64):
        fastols.set_num_threads(n_threads)
        results.append(accumulate.accumulate(rows, precise=precise))
        assert results[-1].data.tobytes() == results[0].data.tobytes()
    assert results[0].tally[N_ROWS] == len(X) - len(X) // 3


def test_short_laps_and_a_tight_ring_change_no_bit(rng, monkeypatch):
    X, y = ordinary(rng, 600_000, 6)
    wanted = fastols.fit(X, y).params
    monkeypatch.setattr(accumulate, "plan_relay", relay.plan_relay.__wrapped__)
    monkeypatch.setattr(relay, "_SLACK", 0)
    for longest in (1, 2_000_000, 10**12):
        monkeypatch.setattr(relay, "LONGEST", longest)
        for n_threads in (1, 2, 3, 7):
            fastols.set_num_threads(n_threads)
            assert_array_equal(fastols.fit(X, y).params, wanted)


def test_chunked_columns_have_the_same_bits_on_any_number_of_threads(rng):
    X, y = ordinary(rng, 500_000, 6)
    table = pyarrow.table(
        {f"x{j}": pyarrow.chunked_array(np.array_split(x, 7 + j)) for j, x in enumerate(X.T)}
    )
    results = []
    for n_threads in (1, 2, 3, 64):
        fastols.set_num_threads(n_threads)
        results.append(fastols.fit(table, y).params)
        assert_array_equal(results[-1], results[0])
    assert_allclose(results[0], fastols.fit(X, y).params, rtol=1e-10)


@pytest.mark.parametrize("shape", [(10**7, 1), (2_000_000, 5), (1_000_000, 20), (400_000, 50)])
def test_a_large_fit_has_as_many_segments_for_each_of_64_threads(planned, shape):
    fastols.set_num_threads(64)
    plan = planned(*shape)
    assert plan.n_threads == 64
    assert plan.n_segments % 64 == 0


@pytest.mark.parametrize("n_cols", [5, 700])
def test_working_memory_does_not_grow_with_the_rows(planned, n_cols):
    fastols.set_num_threads(2)
    long, longer = planned(10**10, n_cols), planned(10**12, n_cols)
    assert longer.n_segments > 10 * long.n_segments
    assert longer.floats_needed == long.floats_needed


def test_a_wide_fit_keeps_a_few_summaries_only():
    fastols.set_num_threads(2)
    rows = repeated(140_000, 300)
    one = accumulate.accumulate(rows, precise=False).data.nbytes
    tracemalloc.start()
    accumulate.accumulate(rows, precise=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * one  # of 32 segments


@pytest.mark.parametrize("n_threads", [1, 2, 3, 64])
def test_the_probe_sees_the_first_segment_and_then_rows_from_all_over(n_threads):
    fastols.set_num_threads(n_threads)
    x, seen = np.arange(2.0**21), []

    def will_do(sample):
        mean = np.ldexp(sample.mean.hi[1], int(sample.exponent[1] - sample.exponent[0]))
        seen.append((sample.tally[N_ROWS], mean))
        return False

    with pytest.raises(accumulate.HopelessError):
        accumulate.accumulate(rows_of(np.c_[x, x, x], x), precise=False, will_do=will_do)
    (count, first_mean), (_, mean) = seen
    assert first_mean == (count - 1) / 2
    assert mean == pytest.approx(len(x) / 2, rel=0.02)


def test_callers_that_compete_for_helpers_get_their_own_sums(rng):
    fastols.set_num_threads(3)
    problems = [ordinary(rng, n_rows, 6) for n_rows in (9000, 20_000, 50_000, 200_000)]

    def repeat(problem):
        fits = (fastols.fit(*problem) for _ in range(150))
        return {fit.params.tobytes() + fit.predict(problem[0])[-1].tobytes() for fit in fits}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(repeat, problems)) == list(map(repeat, problems))


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="needs each thread's CPU clock")
def test_helpers_work_without_the_gil_and_then_use_no_cpu(python):
    script = """
        import sys, threading, time
        calls = []
        threading.setprofile(lambda *event: calls.append(event))
        X, y = np.broadcast_to(rng.random(20), (4_000_000, 20)), rng.random(4_000_000)
        fastols.set_num_threads(2)
        def used():
            fastols.Moments().update(X, y)
            time.sleep(0.2)
            (helper,) = (thread for thread in threading.enumerate() if thread.name == "fastols")
            clock = time.pthread_getcpuclockid(helper.ident)
            busy, n_calls = time.clock_gettime(clock), len(calls)
            time.sleep(0.2)
            return busy, time.clock_gettime(clock), n_calls
        (_, before, calls_before), (busy, after, calls_after) = used(), used()
        print(busy - before > 0.002, after == busy, calls_after == calls_before)
    """
    assert python(script) == "True True True"


@pytest.mark.parametrize(
    "start",
    [
        "raise RuntimeError",
        "self._native_id = threading.get_native_id(); self.run()",  # as a green thread does
    ],
)
def test_a_fit_goes_on_alone_where_no_thread_can_start(python, start):
    script = f"""
        import threading
        def start(self):
            {start}
        threading.Thread.start = start
        X, y, fits = rng.random((500_000, 4)), rng.random(500_000), []
        for n_threads in (1, 3):
            fastols.set_num_threads(n_threads)
            fits.append(fastols.fit(X, y).predict(X))
        print(np.array_equal(*fits))
    """
    assert python(script) == "True"
