"""One line on a terminal, so that a long compilation is not taken for a hang."""

import contextlib
import sys
import time
from collections.abc import Iterator

from . import cache

_PATIENCE = 1.0  # seconds of compiling, in all, that pass in silence

_spent = 0.0
_is_due = True


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Time the compilation of one kernel, and first give the notice if it is due."""
    global _spent
    if _is_due and _spent >= _PATIENCE:
        dismiss()
        # There may be no stderr, or a closed one, and neither is a reason for a fit to fail.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if sys.stderr.isatty():
                print(_text(), file=sys.stderr, flush=True)
    started = time.perf_counter()
    yield
    _spent += time.perf_counter() - started


def dismiss() -> None:
    """Give no notice from now on."""
    global _is_due
    _is_due = False


def _text() -> str:
    outlook = (
        "Later runs will reuse them."
        if cache.cache_folder()
        else "To keep them for later runs, set NUMBA_CACHE_DIR to a writable folder."
    )
    return f"fastols: compiling kernels for this machine, which takes a few seconds. {outlook}"
