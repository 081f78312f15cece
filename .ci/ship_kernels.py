"""Compile kernels for each vector unit of this platform, into the copy of fastols that is imported.

Nothing that is compiled is run, so the machine that builds need not have those vector units.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import tempfile

import llvmlite
import numba

from fastols._engine.precompile import every_kernel
from fastols._jit import cache, notice, target


def ship_for_every_unit(only: str) -> None:
    """Numba compiles for one CPU in a process, so each has its own."""
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "FASTOLS_"))}
    with tempfile.TemporaryDirectory() as scratch:
        builds = []
        for unit, cpu in target.GENERIC_CPUS.items():
            settings = {
                "NUMBA_CPU_NAME": cpu.name,
                "NUMBA_CPU_FEATURES": cpu.features,
                "NUMBA_CACHE_DIR": scratch,
                "NUMBA_DISABLE_INTEL_SVML": "1",  # a library that users may lack
                "PYTHONHASHSEED": "0",  # for the same bytes each time
            }
            command = [sys.executable, os.path.abspath(__file__), "--unit", unit, "--only", only]
            builds.append(subprocess.Popen(command, env=plain | settings, cwd=scratch))
        failures = [build.wait() for build in builds]
    if any(failures):
        raise SystemExit("Some kernels were not compiled.")
    cache.BUILT_WITH.write_text(
        f"Python {platform.python_version()}, Numba {numba.__version__} "
        f"and llvmlite {llvmlite.__version__}\n"
    )


def ship(unit: str, only: str) -> None:
    notice.dismiss()
    kernels = every_kernel()
    for each in kernels:
        if re.search(only, each.name):
            each.compile()
    for each in kernels:  # which takes in those that the chosen ones call
        cache.ship(each.name)
    print(f"{unit}: {len(list((cache.SHIPPED / unit).iterdir()))} of {len(kernels)} kernels")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="only kernels of these names")
    parser.add_argument("--unit", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.unit:
        ship(options.unit, options.only)
    else:
        ship_for_every_unit(options.only)
