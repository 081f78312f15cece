"""``fastols warmup``."""

import sys
import time

from .._engine.precompile import every_kernel
from .._jit import cache, notice


def run() -> int:
    started, kernels = time.perf_counter(), every_kernel()
    needed = [each for each in kernels if not cache.shipped(each.name)]
    if not needed:
        print(f"All {len(kernels)} kernels came with the wheel, so there is nothing to compile.")
        return 0
    if cache.BUILT_WITH.is_file():
        tools = cache.BUILT_WITH.read_bytes().decode(errors="replace").strip()
        print(f"{len(needed)} of the wheel's kernels are damaged, or do not suit this CPU or these")
        print(f"versions. It was built with {tools}.")
    missing = [each for each in needed if not cache.load(each.name)]
    if missing and cache.cache_folder():
        print(f"Compiling {len(missing)} kernels, a few each second.", flush=True)
        notice.dismiss()
        for each in missing:
            each.compile()
    if not all(cache.load(each.name) for each in missing):
        print(
            "fastols: the kernels could not be kept. "
            "Set NUMBA_CACHE_DIR to a writable folder with room for them.",
            file=sys.stderr,
        )
        return 1
    place = f" in {cache.cache_folder()}" if missing else ""
    print(f"{len(needed)} kernels are ready{place} ({time.perf_counter() - started:.0f} s).")
    return 0
