"""``fastols warmup``."""

import sys
import time

from .._engine.precompile import compile_everything


def run() -> int:
    print("Compiling every kernel. With an empty cache this takes about a minute.", flush=True)
    started = time.perf_counter()
    count, folder = compile_everything()
    if folder is None:
        print(
            "fastols: no cache folder is writable, so nothing was kept. Set NUMBA_CACHE_DIR.",
            file=sys.stderr,
        )
        return 1
    print(f"{count} kernels are ready in {folder} ({time.perf_counter() - started:.0f} s).")
    return 0
