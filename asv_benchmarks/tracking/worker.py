"""A process whose fastols is that of a chosen commit."""

import compileall
import contextlib
import multiprocessing
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from asv_benchmarks.tracking import git, suite

_TREES = suite.HOME / ".asv" / "trees"
_KEPT = 6


class Failure(Exception):
    """What went wrong in a worker, as text, since its classes may be another commit's."""


def export(commit):
    """Return a folder with the package at a commit. The last few are kept, with their kernels."""
    name = git.git("rev-parse", "--verify", "--end-of-options", f"{commit}:fastols")
    _TREES.mkdir(parents=True, exist_ok=True)
    if not (tree := _TREES / name).exists():
        draft = Path(tempfile.mkdtemp(dir=_TREES))
        git.extract(name, draft / "fastols")
        with contextlib.suppress(OSError):  # another run was quicker
            draft.rename(tree)
    compileall.compile_dir(tree, quiet=2)  # as pip would, or imports might time Python's compiler
    os.utime(tree)
    for stale in sorted(_TREES.iterdir(), key=os.path.getmtime)[:-_KEPT]:
        shutil.rmtree(stale, ignore_errors=True)
    return tree


class Worker(contextlib.AbstractContextManager):
    """Calls functions in a process that imports fastols from `tree`, and outlives its crashes."""

    def __init__(self, tree):
        self.tree, self.pool = str(tree), None

    def __call__(self, function, *arguments):
        spawn = multiprocessing.get_context("spawn")
        self.pool = self.pool or ProcessPoolExecutor(1, spawn, _adopt, (self.tree,))
        try:
            return self.pool.submit(_call, self.tree, function, *arguments).result()
        except BrokenProcessPool:
            self.__exit__()
            raise Failure("its process died") from None

    def __exit__(self, *_):
        if self.pool:
            self.pool.shutdown()
        self.pool = None

    def attempt(self, function, *arguments):
        """Return the function's result, or the Failure."""
        try:
            return self(function, *arguments)
        except Failure as failure:
            return failure


def _adopt(tree):
    sys.path.insert(0, tree)
    os.environ["PYTHONPATH"] = tree


def _call(tree, function, *arguments):
    try:
        import fastols

        assert fastols.__file__.startswith(tree), fastols.__file__
        return function(*arguments)
    except (Exception, SystemExit) as error:
        raise Failure(f"{type(error).__name__}: {error}") from None
