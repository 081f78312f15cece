"""Take single samples from the asv suite, as asv itself finds it."""

import functools
import itertools
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from asv_runner.discovery import disc_benchmarks

HOME = Path(__file__).resolve().parents[1]


class Case(NamedTuple):
    """One benchmark, with one choice of its parameters."""

    benchmark: object
    params: tuple

    @property
    def owner(self):
        return self.benchmark.func.__self__


@functools.cache
def cases():
    """Return every case by name. Those that share their data are neighbours."""
    sys.path.insert(0, str(HOME))
    found = {}
    for benchmark in disc_benchmarks(str(HOME / "benchmarks")):
        for params in itertools.product(*getattr(benchmark.func.__self__, "params", [])):
            found[f"{benchmark.name}({', '.join(params)})"] = Case(benchmark, params)
    return dict(sorted(found.items(), key=lambda item: (item[1].params, item[0])))


@functools.lru_cache(maxsize=1)  # so that only one case's data is in memory
def _instance(kind, params):
    return kind()


def sample(name):
    """Return one measurement, or None if this version of fastols skips the benchmark."""
    benchmark, params = case = cases()[name]
    instance = _instance(type(case.owner), params)
    try:
        instance.setup(*params)
    except NotImplementedError:
        return None
    method = benchmark.func.__name__
    started = time.perf_counter()
    result = getattr(instance, method)(*params)
    if method.startswith("timeraw_"):
        statement, setup = (result, "") if isinstance(result, str) else result
        return _in_new_process(statement, setup)
    return result if method.startswith("track_") else time.perf_counter() - started


def _in_new_process(statement, setup):
    script = f"import timeit; print(timeit.timeit({statement!r}, {setup!r}, number=1))"
    return float(subprocess.check_output([sys.executable, "-P", "-c", script]))


def smoke():
    names = [name for name, case in cases().items() if "large" not in case.params]
    for name in names:
        value = sample(name)
        if value is None or not value > 0:
            raise SystemExit(f"{name} gave {value}")
    print(f"Ran {len(names)} benchmarks.")
