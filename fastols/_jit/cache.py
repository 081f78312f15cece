"""A disk cache for kernels that is never stale, never damaged and never the cause of an error.

Numba's own has no checksum, and notices changes only in the file that defines a kernel.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import pickle
import secrets
import sys
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import config, serialize
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from . import target

_CHECKSUM_SIZE = hashlib.sha256().digest_size


@functools.cache
def fingerprint() -> str:
    """Return a digest of everything that shapes the machine code.

    With this in each kernel's name, an edit, an upgrade or another CPU selects other files, so
    processes that race to write one file all write the same thing.
    """
    machine = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.implementation.cache_tag, sys.hexversion, numba.__version__, llvmlite.__version__
    settings = machine, versions, object.__basicsize__, target.VECTOR_UNIT, int(config.OPT)
    digest, package = hashlib.sha256(repr(settings).encode()), importlib.resources.files("fastols")
    for source in (*_sources(package / "_jit"), *_sources(package / "_engine")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


def _sources(folder: Traversable) -> Iterator[Traversable]:
    """Yield the Python files in and below a folder, which may lie in a zip file."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


@functools.cache
def cache_folder() -> Path | None:
    """Return the first writable folder among those that Numba would use, if there is one."""
    try:
        return Path(FunctionCache(_sources).cache_path)
    except RuntimeError:
        return None


def load(name: str) -> Any:
    """Return the compiled kernel of this name, or None unless a whole copy is on disk."""
    try:
        saved = (folder / f"{name}.kernel").read_bytes() if (folder := cache_folder()) else b""
    except OSError:
        return None
    checksum, code = saved[:_CHECKSUM_SIZE], saved[_CHECKSUM_SIZE:]
    if checksum != _checksum(name, code):
        return None
    return CompileResult._rebuild(cpu_target.target_context, *pickle.loads(code))


def save(name: str, compiled: Any) -> None:
    """Keep a compiled kernel for later processes, if the disk allows."""
    if (folder := cache_folder()) is None:
        return
    code, draft = serialize.dumps(compiled._reduce()), folder / f"{secrets.token_hex(8)}.tmp"
    with contextlib.suppress(OSError):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_checksum(name, code) + code)
            os.replace(draft, folder / f"{name}.kernel")
        finally:
            draft.unlink(missing_ok=True)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
