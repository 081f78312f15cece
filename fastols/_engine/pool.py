"""The helper threads. They wait in compiled code, and take the GIL only for a job in Python.

Each has a seat: a few integers through which it is offered work. No caller ever waits for a helper
to arrive, since an offer that is not taken in time is withdrawn.
"""

import collections
import contextlib
import os
import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from .._jit.atomics import exchange, give_way, nanoseconds, new_bell, read, replace, ring, sleep_on
from .._jit.decorator import kernel, subroutine
from .._jit.simd import call, integers_at, keep_loops_rolled
from .._jit.target import LINE
from .._jit.tracing import Integers

# Slots of a seat. _OFFER is 0, or the address of a compiled job plus the flags below. _CALLED says
# that there are jobs in Python. The helper sleeps on _BELL, and a caller that awaits it on _DONE.
_OFFER, _CALLED, _ASLEEP, _BELL, _DONE = range(5)
_TAKEN, _AWAITED = 1, 2
_SEAT_SIZE = 2 * LINE
_MOST_HELPERS = 1023

# Waking a thread takes as long as a fit of 10,000 rows, so each spins before it sleeps: a caller
# briefly, for its helpers to finish, and a helper longer, for more work. After the brief time the
# helper gives way to any other thread, so that on a busy machine its spin ends there.
_BRIEF_SPIN, _LONG_SPIN = 40_000, 200_000  # nanoseconds

# Short jobs that follow each other closely wake the helpers once they add up to so many long ones.
_STREAK = 4


@kernel
def _serve(seat: Integers, number: int) -> None:
    """Do compiled jobs as worker `number`, until there is one in Python."""
    keep_loops_rolled()
    idle_since = 0  # a spin would not hasten another job in Python, which must wait for the GIL
    while True:
        idle = nanoseconds() - idle_since
        is_tired = not 0 <= idle < _LONG_SPIN
        if is_tired:
            exchange(seat + _ASLEEP, 1)  # before the last look, so that no offer is missed
        job = read(seat + _OFFER)
        is_offered = (job > 0) & (job & _TAKEN == 0)
        is_wanted = is_offered | (read(seat + _CALLED) > 0)
        if is_tired:
            if not (is_wanted and exchange(seat + _ASLEEP, 0)):  # whoever clears the flag rings
                sleep_on(seat[_BELL])
            idle_since = nanoseconds()
        elif not is_wanted:
            if idle > _BRIEF_SPIN:
                give_way()
        elif not is_offered:
            exchange(seat + _CALLED, 0)
            return
        elif replace(seat + _OFFER, job, job + _TAKEN):
            call(integers_at(job)[0], job, number)
            if not replace(seat + _OFFER, job + _TAKEN, 0):
                ring(seat[_DONE])
            idle_since = nanoseconds()


@kernel
def _call_to_python(seats: Integers, n_helpers: int) -> None:
    keep_loops_rolled()
    for i in range(n_helpers):
        seat = seats + i * _SEAT_SIZE
        exchange(seat + _CALLED, 1)
        if exchange(seat + _ASLEEP, 0):
            ring(seat[_BELL])


@subroutine
def work_together(seats: Integers, n_helpers: int, wake: bool, job: int) -> None:
    """Run a job here as worker 0, and on those of the helpers that come before that returns.

    `job` is the address of a record that starts with a kernel's. Each worker calls that kernel with
    `job` and its own number. None is still in it when this returns. Unless told to `wake` the
    helpers, this leaves out those that sleep.
    """
    keep_loops_rolled()
    for i in range(n_helpers):
        seat = seats + i * _SEAT_SIZE
        if replace(seat + _OFFER, 0, job) and wake and exchange(seat + _ASLEEP, 0):
            ring(seat[_BELL])
    call(integers_at(job)[0], job, 0)
    since = nanoseconds()
    for i in range(n_helpers):
        seat = seats + i * _SEAT_SIZE
        replace(seat + _OFFER, job, 0)
        while read(seat + _OFFER) == job + _TAKEN and 0 <= nanoseconds() - since < _BRIEF_SPIN:
            pass
        if replace(seat + _OFFER, job + _TAKEN, job + _TAKEN + _AWAITED):
            sleep_on(seat[_DONE])
            exchange(seat + _OFFER, 0)  # only now, or another caller could answer that bell


class _Pool:
    """Helpers that start on demand, and serve all callers."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.seats = np.zeros((_MOST_HELPERS, _SEAT_SIZE), np.int64)
        self._jobs: collections.deque[Callable[[], None]] = collections.deque()
        self._n_helpers, self._most, self._hiring = 0, _MOST_HELPERS, threading.RLock()
        self._streak, self._last_job = 0.0, 0

    def hire(self, wanted: int) -> int:
        """Start helpers until there are so many, and return how many of them there are."""
        if self._n_helpers < wanted:
            _serve.compile()
            # No thread can start at interpreter shutdown.
            with self._hiring, contextlib.suppress(RuntimeError):
                while self._n_helpers < min(wanted, self._most):
                    self._start_helper()
        return min(wanted, self._n_helpers)

    def is_worth_waking(self, length: float) -> bool:
        """Return whether to wake helpers for a job. One of `length` 1 just repays that alone."""
        now = time.perf_counter_ns()
        streak = length + self._streak * (now - self._last_job < 2 * _LONG_SPIN)
        self._streak, self._last_job = streak * (streak < _STREAK), now
        return length >= 1 or streak >= _STREAK

    def offer(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Have a helper call each job when it is free, as far as there are helpers."""
        n_helpers = self.hire(len(jobs))
        self._jobs.extend(jobs[:n_helpers])
        _call_to_python(self.seats, n_helpers)

    def _start_helper(self) -> None:
        seat, starter = self.seats[self._n_helpers], threading.get_native_id()
        seat[_BELL], seat[_DONE] = new_bell(), new_bell()
        self._n_helpers = number = self._n_helpers + 1  # first, so that Ctrl-C cannot seat two here

        def serve() -> None:
            while threading.get_native_id() != starter:
                _serve(seat, number)
                with contextlib.suppress(IndexError):
                    while True:
                        self._jobs.popleft()()

        helper = threading.Thread(target=serve, name="fastols", daemon=True)
        try:
            helper.start()
        except RuntimeError:
            self._n_helpers -= 1
            raise
        if helper.native_id == starter:  # a green thread, whose sleep would stop the caller too
            self._n_helpers = self._most = number - 1


pool = _Pool()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=pool.reset)
