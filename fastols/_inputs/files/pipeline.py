"""Reading ahead on several threads, and batches of one size from tables of any."""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

from ..._engine.threads import get_num_threads

_T = TypeVar("_T")
_U = TypeVar("_U")
_BATCH_ROWS = 2**19
_BATCH_CELLS = 2**22  # 32 MB of numbers
_MOST_THREADS = 16  # each holds its own piece of the file

# Consecutive rows of a file, and the fraction of it that has been read.
Scan = Generator[tuple[pa.Table, float], None, None]


def batch_rows(n_cols: int) -> int:
    return max(min(_BATCH_ROWS, _BATCH_CELLS // max(n_cols, 1)), 1)


def resized(tables: Iterable[pa.Table], n_rows: int) -> Iterator[pa.Table]:
    """Yield the same rows, without a copy, in tables that all but the last have `n_rows`."""
    held, n_held = [], 0
    for table in tables:
        held.append(table)
        n_held += len(table)
        while n_held >= n_rows:
            joined = pa.concat_tables(held)
            yield joined[:n_rows]
            n_held -= n_rows
            held = [joined[n_rows:]] if n_held else []
    if n_held:
        yield pa.concat_tables(held)


def mapped(function: Callable[[_T], _U], items: Iterator[_T]) -> Generator[_U, None, None]:
    """Do what `map` does, but work a few items ahead on other threads."""
    n_threads = min(get_num_threads(), _MOST_THREADS)
    first = list(itertools.islice(items, 2))
    is_short, items = len(first) < 2, itertools.chain(iter(first), items)
    del first  # so that they are freed once they have been used
    if n_threads == 1 or is_short:
        yield from map(function, items)
        return
    pending: collections.deque[Future[_U]] = collections.deque()
    pool = ThreadPoolExecutor(n_threads, "fastols")
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > n_threads + 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
