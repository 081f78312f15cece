"""Promises 2 to 4: the same bits, no copy, and safe anywhere."""

import os
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import ordinary

import fastols

posix_only = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork, signals or mprotect")


@pytest.mark.parametrize(
    ("n_rows", "n_cols"),
    [(2_000_003, 1), (300_000, 7), (9000, 99), (20_000, 120), (9000, 420), (13_000, 810)],
)
@pytest.mark.parametrize("kind", ["plain", "noise-free", "weighted", "ill-conditioned"])
def test_the_bits_do_not_depend_on_the_threads(rng, n_rows, n_cols, kind):
    X, y = ordinary(rng, n_rows, n_cols)
    weights = rng.random(n_rows) if kind == "weighted" else None
    if kind == "noise-free":
        y = X.sum(axis=1)
    if kind == "ill-conditioned":
        X[:, -1] = X[:, 0] + 1e-6 * X[:, -1]
    results = []
    for n_threads in (1, 2, 7):
        fastols.set_num_threads(n_threads)
        fit = fastols.fit(X, y, weights=weights)
        results.append(np.r_[fit.params, fit.bse, fit.predict(X)])
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("kind", ["plain", "noise-free", "ill-conditioned", "gaps", "float32"])
def test_a_fit_neither_copies_nor_changes_its_input(rng, kind):
    X, y = ordinary(rng, 1_000_000, 6)
    if kind == "noise-free":
        y = X.sum(axis=1)
    X[:, 1] += 1e6 * X[:, 0] * (kind == "ill-conditioned")
    X[::9, 2] = np.nan if kind == "gaps" else X[::9, 2]
    X = X.astype(np.float32 if kind == "float32" else np.float64)
    X.flags.writeable = y.flags.writeable = False
    before = X.copy()
    fastols.set_num_threads(2)
    fastols.fit(X, y, missing="drop")  # the compiler allocates too
    tracemalloc.start()
    fastols.fit(X, y, missing="drop")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000  # half a byte a row
    assert_array_equal(X, before)


def test_memory_mapped_arrays_are_read_in_place(rng, tmp_path):
    X, y = ordinary(rng, 200_000, 5)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    wanted = fastols.fit(X, y).params
    tracemalloc.start()
    assert_array_equal(fastols.fit(mapped, y).params, wanted)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


def test_calls_from_many_threads(rng):
    problems = [ordinary(rng, n_rows, 4) for n_rows in (30, 300, 400_000) * 8]
    with ThreadPoolExecutor(8) as pool:
        fits = list(pool.map(lambda problem: fastols.fit(*problem), problems))
    for fit, problem in zip(fits, problems, strict=True):
        assert_array_equal(fit.params, fastols.fit(*problem).params)


def test_joblib_workers(rng):
    X, y = ordinary(rng, 400_000, 4)  # large enough to arrive as a read-only memory map
    for fit in joblib.Parallel(n_jobs=2)(joblib.delayed(fastols.fit)(X, y) for _ in range(3)):
        assert_array_equal(fit.params, fastols.fit(X, y).params)


@posix_only
def test_fit_fork_fit(python):
    script = """
        import multiprocessing
        X, y = rng.random((500_000, 4)), rng.random(500_000)
        fastols.set_num_threads(3)
        def slope(_):
            return fastols.fit(X, y).coef[0]
        before = slope(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(set(pool.map_async(slope, range(4)).get(60)) == {before, slope(0)})
    """
    assert python(script) == "True"


@posix_only
def test_fork_while_another_thread_compiles(python, tmp_path):
    script = """
        import os, signal, threading, time
        fit, x = fastols.fit, rng.random(100)
        threading.Thread(target=fit, args=(x, x + rng.random(100))).start()
        time.sleep(0.5)
        if (child := os.fork()) == 0:
            signal.alarm(120)
            os._exit(int(round(fit(x, x + rng.random(100)).nobs) != 100))
        print(os.waitpid(child, 0)[1])
    """
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)) == "0"


def test_a_fit_at_interpreter_shutdown(python):
    script = """
        import atexit
        X, y, fit = rng.random((500_000, 4)), rng.random(500_000), fastols.fit
        fastols.set_num_threads(2)
        before = fit(X, y).ssr
        atexit.register(lambda: print(fit(X, y).ssr == before))
    """
    assert python(script) == "True"


@posix_only
@pytest.mark.parametrize("n_cols", [30, 1500])
def test_ctrl_c_stops_a_long_call_and_changes_nothing(python, n_cols):
    """Uninterrupted, the update would outlast the test's time limit many times over."""
    script = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = np.broadcast_to(rng.random({n_cols}), (10**14 // {n_cols}**2, {n_cols})), 1.0
        y = np.broadcast_to(y, len(X))
        moments = fastols.Moments().update(X[:9000], y[:9000])
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            moments.update(X, y)
        except KeyboardInterrupt:
            print(moments.nobs, moments.update(X[:9000], y[:9000]).nobs)
    """
    assert python(script) == "9000 18000"


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        (("3", ""), 3),
        (("", "5"), 5),
        (("4", "1"), 1),
        (("1", "4"), 1),
        (("6,2", ""), 6),
        (("many", "3"), 3),
    ],
)
def test_the_thread_count_follows_the_environment_at_the_start(python, variables, wanted):
    script = """
        import os
        before, os.environ["OMP_NUM_THREADS"] = fastols.get_num_threads(), "2"
        print(before, fastols.get_num_threads())
    """
    assert (
        python(script, OMP_NUM_THREADS=variables[0], NUMBA_NUM_THREADS=variables[1])
        == f"{wanted} {wanted}"
    )


@pytest.mark.parametrize("own", [{}, {"MALLOC_TRIM_THRESHOLD_": "0"}, {"OMP_NUM_THREADS": "1"}])
def test_dask_limits_its_workers_but_not_their_parent(python, own):
    script = f"""
        import os, dask, distributed
        for name in dask.config.get("distributed.nanny.pre-spawn-environ"):
            os.environ.pop(name, None)  # which earlier tests may have left
        os.environ.pop("PYTHONHASHSEED", None)
        os.environ.update({own})
        options = {{"dashboard_address": "127.0.0.1:0", "host": "127.0.0.1", "n_workers": 1}}
        with distributed.Client(**options) as client:
            print(client.submit(fastols.get_num_threads).result())
        print(fastols.get_num_threads())
    """
    assert python(script, NUMBA_NUM_THREADS="5").split() == ["1", own.get("OMP_NUM_THREADS", "5")]


def test_threadpoolctl_limits_even_the_first_fit(python):
    script = """
        import threading, threadpoolctl
        X, y = rng.random((2_000_000, 4)), rng.random(2_000_000)
        with threadpoolctl.threadpool_limits(1):
            fastols.fit(X, y)
            print(threading.active_count(), fastols.get_num_threads())
        with threadpoolctl.threadpool_limits(3), threadpoolctl.threadpool_limits(2):
            print(fastols.get_num_threads())
        fastols.set_num_threads(9)
        print(fastols.get_num_threads())
    """
    assert python(script, OMP_NUM_THREADS="4", NUMBA_NUM_THREADS="").split() == ["1", "1", "2", "9"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs cgroups")
@pytest.mark.parametrize(
    ("own", "files", "wanted"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_the_thread_count_follows_a_cpu_quota(python, tmp_path, own, files, wanted):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    script = """
        import os, pathlib
        from fastols._engine import cpu_limits
        cpu_limits._CGROUPS, cpu_limits._OWN_CGROUPS = pathlib.Path(), pathlib.Path("own")
        os.sched_getaffinity = lambda process: range(64)
        print(fastols.get_num_threads())
    """
    assert python(script, OMP_NUM_THREADS="", NUMBA_NUM_THREADS="") == str(wanted)


def test_disabling_numba_affects_only_other_packages(python, tmp_path):
    script = """
        import numba
        print(fastols.fit([1, 2, 3], [3, 5, 7]).params, type(numba.njit(lambda: 1)).__name__)
    """
    printed = python(script, NUMBA_DISABLE_JIT="1", NUMBA_CACHE_DIR=str(tmp_path))
    assert printed == "[1. 2.] function"


def test_the_thread_count_can_be_set():
    fastols.set_num_threads(9)
    assert fastols.get_num_threads() == 9
    with pytest.raises(ValueError, match="at least 1"):
        fastols.set_num_threads(0)


@pytest.mark.parametrize(("allowed", "started"), [("1", "1"), ("2", "2")])
def test_no_more_threads_start_than_are_allowed(python, allowed, started):
    script = """
        import threading
        fastols.fit(rng.random((2_000_000, 4)), rng.random(2_000_000))
        print(threading.active_count())
    """
    assert python(script, OMP_NUM_THREADS=allowed, NUMBA_NUM_THREADS="8") == started


@posix_only
def test_no_kernel_reads_outside_its_input(python):
    script = """
        import ctypes, itertools, mmap, warnings
        import scipy.sparse
        warnings.simplefilter("ignore", fastols.DroppedColumnsWarning)
        mprotect = ctypes.CDLL(None).mprotect

        def fenced(values, order, at_end):
            "Return a copy that touches a page which cannot be read."
            page = mmap.PAGESIZE
            pages = mmap.mmap(-1, (values.nbytes // page + 3) * page)
            start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
            for fence in (start, start + len(pages) - page):
                assert mprotect(ctypes.c_void_p(fence), ctypes.c_size_t(page), 0) == 0
            offset = len(pages) - page - values.nbytes if at_end else page
            copy = np.ndarray(values.shape, values.dtype, pages, offset, order=order)
            copy[...] = values
            return copy

        count = 0
        for n_rows, n_cols, dtype, order, at_end in itertools.product(
            [13, 64, 71, 256, 263, 7001], [1, 2, 3, 9], ["f8", "f4", "i1"], "CF", [True, False]
        ):
            shapes = (n_rows, n_cols), (n_rows,), (n_rows,)
            arrays = (rng.integers(1, 99, shape).astype(dtype) for shape in shapes)
            X, y, w = (fenced(array, order, at_end) for array in arrays)
            fastols.fit(X, y).residuals(X, y)
            fastols.fit(X[::-1], y[::-1], weights=w, missing="drop").predict(X)
            fastols.Moments().update(X, y).update(X[-1:], y[-1:], w[-1:]).update(X[:1], y[:1])
            fastols.polyfit(X[:, -1], y, 2, w=w)

            keys = fenced(rng.integers(0, 3, n_rows).astype(dtype), order, at_end)
            times = fenced(np.arange(n_rows) // 2, order, at_end)
            fastols.fit(X, y, weights=w, cluster=keys)
            fastols.fit(X, y, cov="HC3").leverage(X)
            series = fenced(rng.integers(1, 99, (n_rows, 5)).astype(dtype), order, at_end)
            fastols.fit(X, series)
            stack = [fenced(np.stack([values] * 3), order, at_end) for values in (X, y)]
            for options in ({}, {"weights": w, "missing": "drop"}):
                fastols.fit_groups(X, y, keys, **options).predict(X, keys)
                fastols.fit_groups(X, series, times, **options).predict(X)
                fastols.fit_rolling(X, y, 12, **options).predict(X, lag=1)
                fastols.fit_rolling(X, y, 7, times=times, groups=keys, **options).predict(X)
                fastols.fit_rolling(X, y, halflife=9, **options)
                fastols.fit_batch(X, series, **options).predict(X)
                fastols.fit_batch(*stack, **options).predict(stack[0])

            for index_type in ("i4", "i8"):
                sparse = scipy.sparse.csr_array(X * (X > 40))
                sparse.data = fenced(sparse.data, order, at_end)
                sparse.indices = fenced(sparse.indices.astype(index_type), order, at_end)
                sparse.indptr = fenced(sparse.indptr.astype(index_type), order, at_end)
                fastols.fit(sparse, y, weights=w).residuals(sparse, y)
                fastols.Ridge().fit(sparse, y).predict(sparse)
            count += 1
        print(count)
    """
    assert python(script) == "288"


@posix_only
@pytest.mark.parametrize(
    ("make", "add", "count"),
    [
        ("Moments()", "update", "nobs"),
        ("LinearRegression()", "partial_fit", "singular_.size * 100"),
    ],
)
def test_fork_while_another_thread_adds_rows(python, make, add, count):
    script = f"""
        import os, signal, threading
        inside, forked = threading.Event(), threading.Event()
        class Slow:
            shape = (50, 1)
            def __len__(self):
                return 50
            def __array__(self, *args, **kwargs):
                inside.set(), forked.wait()
                return np.zeros(50)
        X, y = rng.random((50, 1)), rng.random(50)
        model = fastols.{make}.{add}(X, y)
        threading.Thread(target=model.{add}, args=(X, Slow())).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(int(model.{add}(X, y).{count}))
        forked.set()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script) == "100"


@posix_only
def test_fork_while_another_thread_computes_a_result(python):
    script = """
        import os, signal, threading, types
        inside, forked = threading.Event(), threading.Event()
        busy, other = (fastols.OLS([1, 2, 4], [1, 2, 3]).fit() for _ in range(2))
        busy._fit = types.SimpleNamespace(residuals=lambda *_: (inside.set(), forked.wait()))
        threading.Thread(target=lambda: busy.resid).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            os._exit(len(other.resid))
        forked.set()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert python(script) == "3"


def test_every_name_imports_without_the_extras(python):
    script = """
        import pydoc, sys
        class Absent:
            def find_spec(name, *_):
                if name in "dask formulaic matplotlib pandas polars pyarrow".split():
                    raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        sys.meta_path.insert(0, Absent)
        from fastols import *
        assert "class Moments" in pydoc.plain(pydoc.render_doc(fastols))
        print(OLS([2, 4], [1, 2]).fit().params, Ridge(0).fit([[1], [2]], [2, 4]).coef_)
        for function in (fit_formula, ols, wls):
            try:
                function("y ~ x", {})
            except ImportError as error:
                print(str(error).rpartition(" ")[2])
    """
    assert python(script).split() == ["[2.]"] * 2 + ['"fastols[data]"'] * 3
