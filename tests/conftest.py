import os
import subprocess
import sys
import textwrap

import hypothesis
import nist
import numpy as np
import pytest

import fastols
from fastols._engine.precompile import every_kernel
from fastols._jit.decorator import declared

LISTED = {each.name for each in every_kernel()}

hypothesis.settings.register_profile(
    "quick", max_examples=150, derandomize=True, database=None, deadline=None
)
hypothesis.settings.register_profile("thorough", max_examples=5000, deadline=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(autouse=True)
def _default_threads():
    yield
    fastols.set_num_threads(None)


@pytest.fixture(autouse=True)
def _only_listed_kernels():
    """Fail a test that reaches a kernel which a wheel would lack."""
    before = len(declared)
    yield
    ours = (each for each in declared[before:] if each._function.__module__.startswith("fastols."))
    assert not {each.name for each in ours} - LISTED, "make these in _engine/precompile.py"


@pytest.fixture(params=nist.DEGREES)
def nist_problem(request):
    if nist.VARIABLE not in os.environ:
        pytest.skip(f"{nist.VARIABLE} does not name the folder of NIST data")
    return nist.load(request.param)


@pytest.fixture
def python(tmp_path):
    """Return a function that runs a script in a new process and gives what it printed."""

    def run(script, **variables):
        header = "import numpy as np, fastols\nrng = np.random.default_rng(0)\n"
        done = subprocess.run(
            [sys.executable, "-W", "error::UserWarning", "-c", header + textwrap.dedent(script)],
            env=os.environ | {"PYTHONPATH": os.path.dirname(fastols.__path__[0])} | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(scope="module")
def client():
    """Be the scheduler of a real local cluster."""
    import distributed

    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client
