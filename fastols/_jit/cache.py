"""Kernels on disk, which are never stale, never damaged and never the cause of an error.

Those that a wheel ships were compiled for a generic CPU. All others are compiled for this machine,
and cached. Numba's own cache has no checksum, notices changes only in the file that defines a
kernel, and reads only from a writable folder.
"""

import contextlib
import functools
import hashlib
import importlib.machinery
import importlib.resources
import os
import secrets
import sys
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba import _helperlib
from numba.core import caching, config
from numba.core.registry import cpu_target

from . import target
from .machine_code import MachineCode

_CHECKSUM_SIZE = hashlib.sha256().digest_size
_PACKAGE = importlib.resources.files("fastols")

# A wheel has a folder here for each vector unit, and a line that says what they were built with.
SHIPPED = _PACKAGE / "_jit" / "shipped"
BUILT_WITH = SHIPPED / "built-with.txt"

_GENERIC_CPU = target.GENERIC_CPUS.get(target.VECTOR_UNIT)


@functools.cache
def fingerprint() -> str:
    """Return a digest of all that kernels must share with this process, and with each other.

    With this in each kernel's name, an edit or an upgrade selects other files. Patch releases
    are left out, so that a wheel outlives them: they keep the C interfaces that kernels call.
    """
    python = importlib.machinery.EXTENSION_SUFFIXES[0], sys.version_info[:2], object.__basicsize__
    compilers = [library.__version__.split(".")[:2] for library in (numba, llvmlite)]
    settings = python, compilers, sorted(_helperlib.c_helpers), target.VECTOR_UNIT
    sources = (*_sources(_PACKAGE / "_jit"), *_sources(_PACKAGE / "_engine"))
    return _digest(settings, *(source.read_bytes() for source in sources))


@functools.cache
def _machine() -> str:
    """Return a digest of what else shapes the code that is compiled here.

    Processes that race to write one file therefore all write the same thing.
    """
    versions = sys.hexversion, numba.__version__, llvmlite.__version__
    return _digest((cpu_target.target_context.codegen().magic_tuple(), versions, int(config.OPT)))


def _digest(settings: Any, *contents: bytes) -> str:
    return hashlib.sha256(b"".join([repr(settings).encode(), *contents])).hexdigest()[:12]


def _sources(folder: Traversable) -> Iterator[Traversable]:
    """Yield the Python files in and below a folder, which may lie in a zip file."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry
        elif entry.is_dir() and entry.name not in ("__pycache__", SHIPPED.name):
            yield from _sources(entry)


@functools.cache
def cache_folder() -> Path | None:
    """Return the first writable folder among those that Numba would use, if there is one."""
    try:
        return Path(caching.FunctionCache(_sources).cache_path)
    except RuntimeError:
        return None


def _readable_folders() -> Iterator[Traversable]:
    """Yield where a cache may be. One that was filled for an image may be read-only now."""
    if config.CACHE_DIR:
        yield Path(config.CACHE_DIR, caching._CacheLocator.get_suitable_cache_subpath(__file__))
    else:
        yield _PACKAGE / "_jit" / "__pycache__"
    if folder := cache_folder():
        yield folder


def load(name: str) -> MachineCode | None:
    """Return the kernel of this name, or None unless a whole copy that can run here is on disk."""
    return shipped(name) or _cached(name)


def shipped(name: str) -> MachineCode | None:
    if _GENERIC_CPU is None or not _GENERIC_CPU.runs_here():
        return None
    return _read(SHIPPED / target.VECTOR_UNIT, _shipped_file(name))


def _cached(name: str) -> MachineCode | None:
    copies = (_read(folder, _cached_file(name)) for folder in _readable_folders())
    return next(filter(None, copies), None)


def save(name: str, code: MachineCode) -> None:
    """Keep a kernel for later processes, if the disk allows."""
    if folder := cache_folder():
        with contextlib.suppress(OSError):
            _write(folder, _cached_file(name), code)


def ship(name: str) -> None:
    """Copy a cached kernel into the package, if there is one. This is how a wheel is filled."""
    _, *cpu = cpu_target.target_context.codegen().magic_tuple()
    if tuple(cpu) != _GENERIC_CPU:
        raise RuntimeError(f"Shipped kernels must be compiled for {_GENERIC_CPU}, not {cpu[0]}.")
    if code := _cached(name):
        _write(Path(str(SHIPPED), target.VECTOR_UNIT), _shipped_file(name), code)


def _shipped_file(name: str) -> str:
    return f"{name}.kernel"


def _cached_file(name: str) -> str:
    return f"{name}_{_machine()}.kernel"


def _read(folder: Traversable, file: str) -> MachineCode | None:
    try:
        saved = (folder / file).read_bytes()
    except OSError:
        return None
    checksum, code = saved[:_CHECKSUM_SIZE], saved[_CHECKSUM_SIZE:]
    return MachineCode.from_bytes(code) if checksum == _checksum(file, code) else None


def _write(folder: Path, file: str, code: MachineCode) -> None:
    saved, draft = code.to_bytes(), folder / f"{secrets.token_hex(8)}.tmp"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(_checksum(file, saved) + saved)
        os.replace(draft, folder / file)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(file: str, code: bytes) -> bytes:
    """Sum the name too, so that no file can stand in for another."""
    return hashlib.sha256(file.encode() + code).digest()
