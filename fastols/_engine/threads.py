"""How many threads a call may use, and how Python shares out calls to kernels among them.

Numba's own ``parallel=True`` ends the process when it is used from two threads or after a fork.
"""

import collections
import contextlib
import contextvars
import functools
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

import threadpoolctl

from .cpu_limits import allowed_threads

_T = TypeVar("_T")

_chosen: int | None = None
_ceiling: int | None = None  # threadpoolctl's
_alone = contextvars.ContextVar("alone", default=False)


def set_num_threads(n_threads: int | None) -> None:
    """Set how many threads one call may use, for the whole process.

    Results do not depend on it, down to the last bit.

    Parameters
    ----------
    n_threads : int or None
        At least 1. None restores the default that `get_num_threads` describes.
    """
    global _chosen
    if n_threads is not None and operator.index(n_threads) < 1:
        raise ValueError(
            f"`n_threads` must be at least 1, or None for the default; got {n_threads}."
        )
    _chosen = None if n_threads is None else int(n_threads)


def get_num_threads() -> int:
    """Return how many threads one call may use.

    Returns
    -------
    int
        What `set_num_threads` chose. Failing that, the smaller of ``OMP_NUM_THREADS`` and
        ``NUMBA_NUM_THREADS`` as they stood when fastols first needed them or, if neither was set,
        the CPUs that the process's affinity and quota allow. ``threadpool_limits`` lowers it.
    """
    if _alone.get():
        return 1
    count = _chosen or allowed_threads()
    return min(count, _ceiling) if _ceiling else count


class _Controller(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` reach this pool."""

    user_api = internal_api = "fastols"
    # threadpoolctl looks for shared libraries, and fastols has none, so NumPy's and Numba's stand
    # in. The first is there before any fit, and the second is new to an earlier search.
    filename_prefixes = ("_multiarray_umath", "libllvmlite", "llvmlite")

    def get_num_threads(self) -> int:
        return _ceiling or _chosen or allowed_threads()

    def set_num_threads(self, num_threads: int) -> None:
        global _ceiling
        _ceiling = max(num_threads, 1) if num_threads < (_chosen or allowed_threads()) else None

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def lock_of(owner: object) -> threading.Lock:
    """Return the lock that guards an object. A forked child finds it free.

    An object that held its own could not be copied, and might be locked for good in a child.
    """
    return _locks[id(owner)]


if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, which a fork can leave held for good."""

        def __get__(self, instance: object, owner: type | None = None) -> object:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Keep this thread's calls to itself, as a task must when its scheduler fills the cores."""
    token = _alone.set(True)
    try:
        yield
    finally:
        _alone.reset(token)


def share(work: Callable[[Iterator[_T]], None], tasks: Iterable[_T], n_threads: int) -> None:
    """Call `work` on up to `n_threads` threads, the caller's among them, to share out `tasks`.

    Each call gets an iterator that yields tasks no other call has taken. An exception in any
    thread, such as Ctrl-C, withdraws the tasks that are left.
    """
    left = collections.deque(tasks)
    if n_threads == 1 or len(left) == 1:
        work(iter(left))
        return

    from .pool import pool  # which loads Numba, as importing fastols must not

    def take() -> Iterator[_T]:
        with contextlib.suppress(IndexError):
            while True:
                yield left.popleft()

    def run() -> None:
        try:
            work(take())
        finally:
            left.clear()

    def assist(busy: threading.Lock) -> None:
        with busy:
            try:
                if left:
                    run()
            except BaseException as error:
                errors.append(error)

    errors: list[BaseException] = []
    locks = [threading.Lock() for _ in range(min(n_threads, len(left)) - 1)]
    try:
        pool.offer([functools.partial(assist, busy) for busy in locks])
        run()
    finally:
        left.clear()
        for busy in locks:
            with busy:  # a helper that has not started yet will find nothing to do
                pass
    if errors:
        raise errors.pop(0)


def each(work: Callable[[_T], object], tasks: Iterable[_T]) -> None:
    """Call `work` on every task, on as many threads as are allowed."""

    def drain(mine: Iterator[_T]) -> None:
        for task in mine:
            work(task)

    share(drain, tasks, get_num_threads())


class OrderedFold(Generic[_T]):
    """Joins numbered parts in their order, whatever order threads bring them in."""

    total: _T

    def __init__(self, join: Callable[[_T, _T], _T]) -> None:
        self._join, self._lock = join, threading.Lock()
        self._next = 0
        self._early: dict[int, _T] = {}

    def add(self, index: int, part: _T) -> None:
        self._early[index] = part
        # A thread that finds the lock taken moves on. The holder looks again once it lets go.
        while self._next in self._early and self._lock.acquire(blocking=False):
            try:
                if self._next in self._early:
                    ready = self._early.pop(self._next)
                    self.total = self._join(self.total, ready) if self._next else ready
                    self._next += 1
            finally:
                self._lock.release()


# A lock outlives its owner, and passes to the next object at that address.
_locks: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_locks.clear)
