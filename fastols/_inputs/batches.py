"""Frames, lazy frames, iterables of frames and files, each as a sequence of batches."""

import abc
import functools
import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import pandas

from .arrays import for_each_row, is_dask
from .frames import columns_of
from .keys import read_keys
from .readings import Reading, other_reading, sources
from .table import as_one_row, check_indexes, pandas_index
from .wording import listed

_T = TypeVar("_T")
_UNSET: tuple[Any, ...] = (None, ".", "utf-8", (), [], True)  # the defaults of files' options
_TO_LIST = ("tolist", "to_list", "to_pylist")
_BATCH_ROWS = 1 << 19  # which bounds the memory for codes and transformed columns
_KEPT_BYTES = 1 << 27  # of a file's columns, which are not worth parsing twice


class Batch(NamedTuple):
    """Consecutive rows, as a narwhals series for each name."""

    columns: Mapping[str, Any]
    n_rows: int
    start: int | None = 0  # where they begin in the data; None for a Dask partition
    is_from_file: bool = False  # whose text comes as dictionaries, and whose categories are ordered
    is_selection: bool = False  # whether rows among them have been left out

    def column(self, name: str, use: str = "") -> Any:
        """Return a column. Stata's labelled ones have a form for each `use`."""
        if name not in self.columns:
            raise no_column(name, self.columns)
        return self.columns.get(other_reading(name, use), self.columns[name])

    def to_arrow(self) -> Any:
        """Return the rows of a file as a table."""
        columns = {name: series.to_native() for name, series in self.columns.items()}
        return sys.modules["pyarrow"].table(columns)

    def locate(self, message: str) -> str:
        """Add to a message about one of these rows what its number is counted from."""
        if self.start == 0 and not self.is_selection:
            return message
        origin = "the start of their partition" if self.start is None else f"row {self.start:,}"
        rows = "Selected rows" if self.is_selection else "Rows"
        return f"{message} ({rows} are counted from {origin}.)"


class Wanted(NamedTuple):
    """The columns to read. A file gives each reading under its title, and a frame by its name."""

    readings: Mapping[str, Reading]
    whole: bool = False  # whether a frame in memory must come as one batch

    @property
    def columns(self) -> list[str]:
        return sources(self.readings)


class WatchedPath(NamedTuple):
    """A path or glob to pass as `data`, with a callback for the fraction of each pass done."""

    path: str | os.PathLike[str]
    progress: Callable[[float], object] | None = None
    least_cells: int = 0  # in a batch


def no_column(name: str, columns: Collection[str]) -> ValueError:
    return ValueError(f"The data has no column {name!r}. Its columns are {listed(columns)}.")


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike | WatchedPath)


def is_frame(value: Any) -> bool:
    """Return whether a value is a frame in memory, or a dict of columns."""
    if (arrow := sys.modules.get("pyarrow")) and isinstance(value, arrow.RecordBatch):
        return True
    return isinstance(value, Mapping | nw.DataFrame) or nw.dependencies.is_into_dataframe(value)


def unrounded(floats: Any, column: Any) -> Any:
    """Return a column as nullable integers, if a gap made it `floats` that are too large."""
    if floats.dtype != np.float64 or not (abs(floats) >= 2**53).any() or np.ndim(column) != 1:
        return None
    lister = next(filter(None, (getattr(column, way, None) for way in _TO_LIST)), None)
    array = pandas.array(lister() if lister else list(column))
    return array if array.dtype.kind in "iu" else None


def as_batch(frame: Any, start: int | None = 0) -> Batch:
    """Return all of a frame or a dict. A dict of scalars is one row."""
    if isinstance(frame, Mapping):
        one_row = all(map(pandas.api.types.is_scalar, frame.values()))
        given = as_one_row(frame) if one_row else dict(frame)
        frame = pandas.DataFrame(given, copy=False)
        for label, column in given.items():
            is_typed = type(column) is np.ndarray or isinstance(column, pandas.Series)
            if not is_typed and (whole := unrounded(frame[label].to_numpy(), column)) is not None:
                frame[label] = whole
    found = columns_of(frame, "data")
    if not found or not found[1]:
        raise TypeError(
            f"Each item of `data` must be a frame or a dict of columns; got {type(frame).__name__}."
        )
    return Batch({str(label): column for label, column in found[0].items()}, len(frame), start)


class Batches(abc.ABC):
    """A source of rows with named columns."""

    columns: Sequence[str]
    repeatable = True
    is_reread = False  # whether the caller has said that it will take several passes

    @abc.abstractmethod
    def fold(
        self,
        wanted: Wanted,
        add: Callable[[_T | None, Batch], _T],
        merge: Callable[[_T, _T], _T],
        total: _T | None = None,
    ) -> _T | None:
        """Return `total` with every batch added, in order or else apart and then merged."""


class _Sequential(Batches):
    _n_rows: int | None = None  # in the last pass

    @abc.abstractmethod
    def _read(self, wanted: Wanted) -> Iterable[Any]:
        """Return a frame or a `Batch` for each batch."""

    def fold(
        self,
        wanted: Wanted,
        add: Callable[[_T | None, Batch], _T],
        merge: Callable[[_T, _T], _T],
        total: _T | None = None,
    ) -> _T | None:
        n_rows = 0
        for frame in self._read(wanted):
            batch = frame if isinstance(frame, Batch) else as_batch(frame, n_rows)
            if batch.n_rows:
                total = add(total, batch._replace(is_from_file=isinstance(self, _OnDisk)))
                n_rows += batch.n_rows
        if self._n_rows not in (None, n_rows):
            raise ValueError(
                f"`data` gave {self._n_rows:,} rows when first read and {n_rows:,} when read "
                "again. It must stay the same during the fit."
            )
        self._n_rows = n_rows
        return total


class InMemory(_Sequential):
    """An eager frame or a dict."""

    def __init__(self, frame: Any) -> None:
        self._frame, self.batch = frame, as_batch(frame)
        self.columns = list(self.batch.columns)

    def attach(self, name: str, values: Any) -> None:
        """Add a column that was given apart from the frame, under a name in brackets."""
        n_rows = self.batch.n_rows
        argument = name.strip("()")
        values = for_each_row(values, n_rows)
        if np.shape(values) != (n_rows,):
            raise ValueError(
                f"`{argument}` must name a column or have one value for each row, shape "
                f"({n_rows},), but its shape is {np.shape(values)}."
            )
        check_indexes({"data": pandas_index(self._frame), argument: pandas_index(values)})
        columns = {**self.batch.columns, **as_batch({name: values}).columns}
        self.batch = self.batch._replace(columns=columns)

    def attach_keys(self, name: str, values: Any) -> None:
        """Add cluster keys as their codes, which any library can hold."""
        (keys,) = read_keys(values, "cluster", self.batch.n_rows, pandas_index(self._frame))
        self.attach(
            name, keys.codes if keys.complete else np.where(keys.codes < 0, np.nan, keys.codes)
        )

    def _read(self, wanted: Wanted) -> Iterator[Batch]:
        whole = self.batch
        if wanted.whole or whole.n_rows <= _BATCH_ROWS:
            yield whole
            return
        for start in range(0, whole.n_rows, _BATCH_ROWS):
            stop = min(start + _BATCH_ROWS, whole.n_rows)
            columns = {name: whole.column(name)[start:stop] for name in wanted.columns}
            yield Batch(columns, stop - start, start)


class _Iterated(_Sequential):
    def __init__(self, frames: Iterable[Any], required: Sequence[str]) -> None:
        rest = iter(frames)
        head = list(itertools.islice(rest, 1))
        self.columns = list(as_batch(head[0]).columns) if head else required
        self.repeatable = not isinstance(frames, Iterator)
        self._passes = itertools.chain([itertools.chain(head, rest)], itertools.repeat(frames))

    def _read(self, wanted: Wanted) -> Iterable[Any]:
        return next(self._passes)


class _PolarsLazy(_Sequential):
    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, frame.collect_schema().names()

    def _read(self, wanted: Wanted) -> Iterable[Any]:
        # By position, since Polars takes some names for patterns.
        chosen = sys.modules["polars"].nth([self.columns.index(name) for name in wanted.columns])
        return self._frame.select(chosen).collect_batches(chunk_size=_BATCH_ROWS)


class _OnDisk(_Sequential):
    def __init__(
        self, at: WatchedPath, required: Sequence[str], options: Mapping[str, Any]
    ) -> None:
        from .files import FileOptions, Files

        self._at = at
        self._files = Files(at.path, required, FileOptions(**options))
        self.columns = self._files.columns
        self._kept: tuple[Wanted, list[Any]] | None = None

    def _read(self, wanted: Wanted) -> Iterator[Any]:
        """Yield tables, and keep them for the next pass if they are few."""
        if self._kept and self._kept[0] == wanted:
            yield from self._kept[1]
            return
        tables: list[Any] = []
        room = _KEPT_BYTES if self.is_reread else -1
        for table in self._tables(wanted):
            if (room := room - table.get_total_buffer_size()) < 0:
                tables.clear()
            else:
                tables.append(table)
            yield table
        self._kept = (wanted, tables) if room >= 0 else None

    def _tables(self, wanted: Wanted) -> Iterator[Any]:
        batches = self._files.batches(wanted.readings, self._at.progress)
        for batch in batches:
            n_more = self._at.least_cells // max(len(batch) * len(wanted.readings), 1)
            joined = [batch, *itertools.islice(batches, n_more)]
            yield sys.modules["pyarrow"].Table.from_batches(joined)


class _Partitioned(Batches):
    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, [str(label) for label in frame.columns]

    def fold(
        self,
        wanted: Wanted,
        add: Callable[[_T | None, Batch], _T],
        merge: Callable[[_T, _T], _T],
        total: _T | None = None,
    ) -> _T | None:
        from .partitions import merged_in_tree, over_partitions

        names = set(wanted.columns)
        used = self._frame[[label for label in self._frame.columns if str(label) in names]]
        calls = over_partitions(functools.partial(_add_partition, add), {"data": used})
        added = merged_in_tree(merge, calls)
        if total is None:
            return added
        return total if added is None else merge(total, added)


def _add_partition(add: Callable[[None, Batch], _T], frame: Any) -> _T | None:
    return add(None, as_batch(frame, None)) if len(frame) else None


def open_batches(data: Any, required: Sequence[str], options: Mapping[str, Any]) -> Batches:
    """Return the source for any kind of `data`. `required` columns find a text file's header."""
    if isinstance(data, str | os.PathLike):
        data = WatchedPath(data)
    if isinstance(data, WatchedPath):
        return _OnDisk(data, required, options)
    if given := [name for name, value in options.items() if value not in _UNSET]:
        raise ValueError(f"`{given[0]}` is an option for files, but `data` is no path.")
    if is_dask(data) and hasattr(data, "columns"):
        return _Partitioned(data)
    if nw.dependencies.is_polars_lazyframe(data):
        return _PolarsLazy(data)
    if is_frame(data):
        return InMemory(data)
    if isinstance(data, Iterable) and not hasattr(data, "shape"):
        return _Iterated(data, required)
    raise TypeError(
        "`data` must be a frame, a dict of columns, a Polars LazyFrame, a Dask frame, an iterable "
        f"of frames or a path; got {type(data).__name__}."
    )
