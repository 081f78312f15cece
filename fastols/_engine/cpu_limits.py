"""How many threads a process's surroundings allow it."""

import contextlib
import functools
import math
import os
import sys
from pathlib import Path, PurePosixPath

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

# A Dask cluster appends these to the environment, for its workers to inherit. A variable that the
# user had set keeps its earlier place, so either run shows that OMP_NUM_THREADS is Dask's.
_FROM_DASK = (
    "MALLOC_TRIM_THRESHOLD_=65536 OMP_NUM_THREADS=1 ",
    "OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONHASHSEED=6640 ",
)


def allowed_threads() -> int:
    """Return what the environment asks for, or else the CPUs that this process can keep busy."""
    if asked := _from_environment():
        return asked
    if sys.platform == "linux":
        return min(len(os.sched_getaffinity(0)), _cpu_quota())
    return os.cpu_count() or 1


@functools.cache  # read once, as BLAS does
def _from_environment() -> int | None:
    names = ["NUMBA_NUM_THREADS"] + ([] if _is_left_by_dask() else ["OMP_NUM_THREADS"])
    # OpenMP allows a list, with a count for each level of nesting.
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in names)
    return min(
        (int(setting) for setting in settings if setting.isdecimal() and int(setting) > 0),
        default=None,
    )


def _is_left_by_dask() -> bool:
    """Return whether this process started Dask workers, and OMP_NUM_THREADS was set for them."""
    if "distributed" not in sys.modules:
        return False
    import multiprocessing

    variables = "".join(f"{name}={value} " for name, value in os.environ.items())
    return any(run in variables for run in _FROM_DASK) and multiprocessing.parent_process() is None


@functools.cache
def _cpu_quota() -> int:
    """Return the fewest CPUs, rounded up, that this process's cgroup or one above it allows."""
    groups = {PurePosixPath("/")}  # which in a container is its own
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups |= {PurePosixPath(path), *PurePosixPath(path).parents}
    quotas = [sys.maxsize]
    for group in groups:
        version_2 = [f".{group}/cpu.max"]
        version_1 = [f"cpu{group}/cpu.cfs_quota_us", f"cpu{group}/cpu.cfs_period_us"]
        for files in (version_2, version_1):
            with contextlib.suppress(OSError, ValueError):  # no quota is spelt "max" or -1
                text = " ".join((_CGROUPS / file).read_text() for file in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas)
