"""A new process's time to its first fit, installed from a release wheel, beside scikit-learn's."""

import os
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

from asv_benchmarks.board import docs, machine

ROUNDS = 9
TARGET = 0.65  # of scikit-learn's time

_DATA = "import numpy as np; X = np.random.default_rng(0).random((1000, 5)); y = X.sum(1) ** 2"
_PEER, _OURS = "scikit-learn's `LinearRegression`", "`fastols.fit`"
_PROGRAMS = {
    _PEER: "from sklearn.linear_model import LinearRegression; LinearRegression().fit(X, y)",
    _OURS: "import fastols; fastols.fit(X, y).coef",
    "`fastols.LinearRegression`": "import fastols; fastols.LinearRegression().fit(X, y)",
}


def install(wheel, folder):
    """Return the Python of a new environment that has only the wheel and what it needs."""
    venv.create(folder, with_pip=True)
    python = Path(folder, "Scripts" if os.name == "nt" else "bin", "python")
    subprocess.run([python, "-I", "-m", "pip", "install", "-q", Path(wheel).resolve()], check=True)
    return python


def measure(python, rounds=ROUNDS):
    """Return each program's median seconds from start to exit. They take turns, with no cache."""
    seconds = {name: [] for name in _PROGRAMS}
    with tempfile.TemporaryDirectory() as cache:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        for _ in range(rounds):
            for name, program in _PROGRAMS.items():
                started = time.perf_counter()
                command = [python, "-I", "-c", f"{_DATA}; {program}"]
                subprocess.run(command, env=variables, cwd=cache, check=True)
                seconds[name].append(time.perf_counter() - started)
                if compiled := [file.name for file in Path(cache).rglob("*.kernel")]:
                    raise SystemExit(f"{name} compiled {compiled[0]}: the wheel does not serve it.")
    return {name: statistics.median(times) for name, times in seconds.items()}


def run(wheel, write=False):
    with tempfile.TemporaryDirectory() as folder:
        seconds = measure(install(wheel, folder))
    lines = [
        f"A wheel of {os.path.getsize(wheel) / 1e6:.1f} MB, on {machine.hardware()}.\n",
        docs.table_head(["import and first fit", "seconds", "of scikit-learn's"]),
        *(
            docs.table_line([name, f"{taken:.2f}", f"{taken / seconds[_PEER]:.2f}"])
            for name, taken in seconds.items()
        ),
    ]
    print(text := "\n".join(lines))
    if write:
        docs.replace_section("performance.md", "first-fit", text)
    return int(seconds[_OURS] > TARGET * seconds[_PEER])
