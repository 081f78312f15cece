"""One argument, such as X or y, as named columns of numbers."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.csr import SparseColumns
from .._engine.rows.formats import Role
from .._engine.rows.parts import Part, Rows
from .arrays import READABLE, as_numbers, is_sparse, mask_of
from .views import Views, plain_views

# An array, a list, a frame, a series or a dict of columns. No narrower type covers them all.
Data: TypeAlias = Any


class Table:
    """The parts that supply the columns from `first` on, with their shape and any names.

    If `wanted` names columns and `value` has names too, those columns are taken, in that order.
    Any others are then an error, unless `spare_ok`.
    """

    __slots__ = ("index", "may_be_empty", "n_rows", "names", "ndim", "parts", "width")

    index: Any  # pandas' row labels
    may_be_empty: bool  # as the features of a formula with only an intercept are
    n_rows: int
    names: tuple[str, ...] | None
    ndim: int
    parts: list[Part]
    width: int

    def __init__(
        self,
        value: Any,
        name: str,
        first: int,
        wanted: Sequence[str] | None = None,
        spare_ok: bool = False,
    ) -> None:
        self.names = self.index = None
        self.may_be_empty = False
        if type(value) is np.ndarray and value.dtype in READABLE:
            self._take_array(value, None, name, first)
        elif isinstance(value, Table):
            self.n_rows, self.ndim, self.width = value.n_rows, value.ndim, value.width
            self.names, self.index, self.may_be_empty = value.names, value.index, value.may_be_empty
            self.parts = [replace(part, column=part.column + first - 1) for part in value.parts]
        elif value is None:
            raise ValueError(
                f"`{name}` is None, but {name} should be a 1d array or a 2d array of numbers."
            )
        elif name == "X" and is_sparse(value) and value.ndim == 2:
            dtype = as_numbers(np.empty(0, value.dtype), name).dtype
            (self.n_rows, self.width), self.ndim = value.shape, 2
            self.parts = [Part(SparseColumns(value, dtype), first, self.width)]
        elif views := plain_views(value):
            self._take_views(views, name, first, wanted, spare_ok)
            self.index = pandas_index(value)
        elif (found := labelled_columns(value, name)) is None:
            self._take_array(as_numbers(value, name), mask_of(value), name, first)
        else:
            self._take_columns(*found, name, first, wanted, spare_ok)
            if (index := pandas_index(value)) is not None:
                self.index, self.n_rows = index, len(index)

    @classmethod
    def of(
        cls, parts: Sequence[Part], n_rows: int, names: Sequence[str], index: Any = None
    ) -> "Table":
        """Return a table of ready parts. One from column 1 may be given to another as its value."""
        table = cls.__new__(cls)
        table.parts, table.names = list(parts), tuple(names)
        table.n_rows, table.index = n_rows, index
        table.ndim, table.width, table.may_be_empty = 2, len(names), True
        return table

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.n_rows, self.width)[: self.ndim]

    def matrix(self) -> NDArray[Any]:
        """Return a table that starts at column 1 as one array. For several, that is a copy."""
        rows = Rows(self.parts, self.n_rows, self.width, 0).in_memory()
        parts = [part for part in rows.parts if part.role is Role.VALUES]
        if parts != rows.parts or len({part.values.dtype for part in parts}) != 1:
            return rows.copy()[:, 1:]
        columns = [part.values.T.reshape(part.width, self.n_rows) for part in parts]
        return (columns[0] if len(columns) == 1 else np.concatenate(columns)).T

    def _take_array(self, array: Any, mask: Any, name: str, first: int) -> None:
        shape = array.shape
        self.ndim = len(shape)
        if not 1 <= self.ndim <= 2:
            raise ValueError(f"`{name}` must have 1 or 2 dimensions, but its shape is {shape}.")
        self.n_rows, self.width = shape[0], shape[1] if self.ndim == 2 else 1
        self.parts = _parts(array, mask, first, self.width)

    def _take_views(
        self, views: Views, name: str, first: int, wanted: Sequence[str] | None, spare_ok: bool
    ) -> None:
        labels, arrays, is_frame = views
        names = tuple(map(str, labels))
        if len(set(names)) < len(names) or wanted not in (None, names):
            self._take_columns(views.by_label(), is_frame, name, first, wanted, spare_ok)
            return
        self.names = names if _is_named(labels, is_frame) else None
        self.n_rows, self.ndim, self.width = len(arrays[0]), 1 + is_frame, len(names)
        self.parts = []
        for array in arrays:
            self.parts.append(Part(array, first, width := array.shape[1] if array.ndim == 2 else 1))
            first += width

    def _take_columns(
        self,
        labelled: Mapping[Any, Any],
        is_frame: bool,
        name: str,
        first: int,
        wanted: Sequence[str] | None,
        spare_ok: bool,
    ) -> None:
        columns = {str(label): column for label, column in labelled.items()}
        if len(columns) < len(labelled):
            raise ValueError(f"`{name}` has columns whose names read the same: {list(labelled)}.")
        named = _is_named(list(labelled), is_frame)
        if named and wanted is not None:
            check_names(name, list(columns), wanted, spare_ok)
            columns = {label: columns[label] for label in wanted}
        self.names = tuple(columns) if named else None
        self.ndim, self.width, self.parts = 1 + is_frame, len(columns), []
        lengths, indexes = set(), {}
        for at, (label, column) in enumerate(columns.items(), first):
            place = f"{name}[{label!r}]" if is_frame else name
            length, parts = _read_column(column, place, at)
            lengths.add(length)
            indexes[place] = pandas_index(column)  # of a series in a dict
            self.parts += parts
        if len(lengths) > 1:
            raise ValueError(
                f"The columns of `{name}` differ in length, from {min(lengths)} to {max(lengths)}."
            )
        self.n_rows, self.index = max(lengths, default=0), check_indexes(indexes)
        self.parts = _rejoined(self.parts)


def as_one_row(values: Data) -> Data:
    """Return one value for each column as a table of one row, keeping any names."""
    if hasattr(values, "columns"):  # a frame already
        return values
    if hasattr(values, "items"):  # a dict, or a pandas row
        return {label: [value] for label, value in values.items()}
    return np.asanyarray(values).reshape(1, -1)


def check_names(
    name: str, given: Sequence[str], wanted: Sequence[str], spare_ok: bool = False
) -> None:
    """Raise unless the `given` columns are the `wanted` ones, in any order."""
    lacking, spare = sorted(set(wanted) - set(given)), sorted(set(given) - set(wanted))
    if lacking or (spare and not spare_ok):
        faults = [
            f"{verb} {labels}"
            for verb, labels in (("lacks", lacking), ("has the unknown", spare))
            if labels
        ]
        raise ValueError(f"`{name}` does not have the model's columns: it {' and '.join(faults)}.")


def pandas_index(value: Any) -> Any:
    """Return the row labels of a pandas object or of its table, and otherwise None."""
    pandas = sys.modules.get("pandas")
    is_labelled = pandas and isinstance(value, pandas.DataFrame | pandas.Series | Table)
    return value.index if is_labelled else None


def check_indexes(indexes: dict[str, Any]) -> Any:
    """Return the row labels that all pandas arguments must share. Other arguments give None."""
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for (name, index), (other_name, other) in itertools.pairwise(labelled):
        if not index.equals(other):
            raise ValueError(
                f"The pandas indexes of `{name}` and `{other_name}` differ, so their rows may not "
                f"belong together. Align them, or pass `{other_name}.to_numpy()` to pair rows by "
                "position."
            )
    return labelled[0][1] if labelled else None


def labelled_columns(value: Any, name: str) -> tuple[Mapping[Any, Any], bool] | None:
    """Return the columns of a frame, a dict or a series by label, and whether it is no series."""
    if isinstance(value, Mapping) and not hasattr(value, "shape"):  # SciPy has a sparse dict
        return value, True
    if isinstance(value, list | tuple | range | np.ndarray):
        return None
    from .frames import columns_of  # narwhals is slow to import

    return columns_of(value, name)


def _is_named(labels: list[Any], is_frame: bool) -> bool:
    return is_frame or labels not in ([None], [""])


def _read_column(column: Any, name: str, at: int) -> tuple[int, list[Part]]:
    if hasattr(column, "to_native"):
        from .frames import read_column

        return len(column), _parts(*read_column(column, name), at, 1)
    table = Table(column, name, at)
    if table.ndim != 1:
        raise ValueError(f"`{name}` must be one column, but its shape is {table.shape}.")
    return table.n_rows, table.parts


def _parts(values: Any, mask: Any, first: int, width: int) -> list[Part]:
    parts = [Part(values, first, width)]
    return parts if mask is None else [*parts, Part(mask, first, width, Role.MASK)]


def _rejoined(parts: list[Part]) -> list[Part]:
    """Join columns that lie side by side in one matrix, which is faster to read whole."""
    joined: list[Part] = []
    following = None
    for part in parts:
        column = part.array
        if (
            not isinstance(column, np.ndarray)
            or column.strides[0] <= column.itemsize
            or len(column) < 2
        ):
            joined.append(part)
            following = None
            continue
        start, kind = column.ctypes.data, (column.dtype, column.strides, part.role)
        room = column.strides[0] // column.itemsize
        if (start, kind) == following and (last := joined[-1]).width < room:
            last.width += 1
            shape, strides = (len(column), last.width), (*column.strides, column.itemsize)
            last.array = np.lib.stride_tricks.as_strided(
                np.asarray(last.array), shape, strides, writeable=False
            )
        else:
            joined.append(part)
        following = start + column.itemsize, kind
    return joined
