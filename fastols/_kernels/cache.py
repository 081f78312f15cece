"""A disk cache for kernels that is never stale and never the cause of an error."""

import contextlib
import functools
import hashlib
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config
from numba.core.caching import FunctionCache, NullCache

from . import target


@functools.cache
def fingerprint() -> str:
    """Return a digest of everything that shapes the machine code.

    Numba notices changes only in the file that defines a kernel. With this digest in each
    kernel's name, an edit anywhere in the package, an upgrade or another CPU selects other
    cache files, so processes that race to write one file all write the same thing.
    """
    settings = (target.VECTOR_UNIT, target.FEATURES, config.CPU_NAME, int(config.OPT))
    digest = hashlib.sha256(repr((settings, numba.__version__, llvmlite.__version__)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


class _ForgivingCache(FunctionCache):
    """Treat a damaged file as a miss, and a full disk as no cache."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first imports all of Numba's NumPy support, and SciPy with it.
        # Kernels use neither, and that would double the time to a first fit.
        try:
            return self._load_overload(signature, context)
        except Exception:
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # The name already says what a closure holds, and its pickle would differ each run.
        return str(signature), codegen.magic_tuple()


def open_cache(function: Any) -> Any:
    """Return the cache for `function`, or one that keeps nothing if no folder is writable."""
    try:
        return _ForgivingCache(function)
    except RuntimeError:
        return NullCache()


def cache_folder() -> str | None:
    """Return where kernels are kept, if anywhere."""
    return open_cache(cache_folder).cache_path
