"""Columns of keys, such as groups or clusters, as codes and sorted levels."""

import contextlib
import itertools
import sys
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.codes import Codes, encode, recode
from .._engine.rows.faults import BadValueError
from .arrays import is_dask, mask_of
from .key_rule import is_plain_text, key_of, keys_of, spelt, united
from .options import NATIVE
from .table import check_indexes, labelled_columns, pandas_index
from .views import plain_views

# The name of the opaque Arrow type in which a text file gives keys that start as plain numbers.
NUMERALS = "numerals"
_FEW_ROWS = 500  # of text, which Python encodes before a library would have started


class Keys(NamedTuple):
    """Each row's code, which is -1 if its key is missing, and the key that each code stands for."""

    codes: Codes
    levels: tuple[NDArray[Any], ...]  # an array for each column of the key
    names: tuple[str | None, ...]
    complete: bool  # whether no key is missing
    declared: Any = ()  # all the categories of a type that gives them an order

    @property
    def n_levels(self) -> int:
        return len(self.levels[0])

    def by_name(self) -> dict[str, NDArray[Any]]:
        """Return the levels of each column, under its own name or else "group" and a number."""
        return dict(zip(names_of(self.names, "group"), self.levels, strict=True))


def names_of(labels: Sequence[Any], spare: str) -> list[str]:
    """Return the labels of some columns of keys, with a numbered `spare` name for any without."""
    numbered = [f"{spare}{j + 1}" for j in range(len(labels))] if labels[1:] else [spare]
    names = [
        other if own is None else str(own) for own, other in zip(labels, numbered, strict=False)
    ]
    return names if len(set(names)) == len(names) else numbered


def read_keys(value: Any, name: str, n_rows: int, index: Any, indexed: str = "X") -> list[Keys]:
    """Return the keys in each column of `value`, for rows with any pandas `index` of `indexed`."""
    found = []
    for j, (label, column) in enumerate(key_columns(value, name, n_rows)):
        if index is None:  # then the columns must still agree with each other
            index, indexed = pandas_index(column), f"{name}[{j}]"
        else:
            check_indexes({indexed: index, name: pandas_index(column)})
        keys = encode_column(column, name)._replace(names=(label,))
        if len(keys.codes) != n_rows:
            raise ValueError(
                f"`{name}` has {len(keys.codes)} rows but `X` has {n_rows}. They need one row "
                "each for every observation."
            )
        found.append(keys)
    if not found:
        raise ValueError(f"`{name}` has no columns.")
    return found


def check_gaps(keys: Keys, name: str, drop: bool) -> None:
    """Raise for a missing key, unless such rows are to be dropped."""
    if not (keys.complete or drop):
        row = int(keys.codes.argmin())
        raise BadValueError(f"`{name}` has a missing value at row {row}. {NATIVE.gap_remedy}")


def crossed(columns: Sequence[Keys]) -> Keys:
    """Return keys for the combinations that occur, sorted by the first column and then the next."""
    keys, *others = columns
    for other in others:
        gaps = None if keys.complete and other.complete else (keys.codes < 0) | (other.codes < 0)
        pairs = _around_gaps(keys.codes * other.n_levels + other.codes, gaps)
        ours, theirs = np.divmod(pairs.levels[0], max(other.n_levels, 1))
        levels = (*(part[ours] for part in keys.levels), *(part[theirs] for part in other.levels))
        keys = pairs._replace(levels=levels, names=keys.names + other.names)
    return keys


def concatenated(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Join columns of keys without the casts by which NumPy would change some."""
    if len({"U" if column.dtype.kind == "U" else column.dtype for column in columns}) > 1:
        columns = [_objects(keys_of(column)) for column in columns]
    return np.concatenate(columns)


def key_columns(value: Any, name: str, n_rows: int | None) -> list[tuple[str | None, Any]]:
    """Return the label and the values of each column in any form of keys, lazy ones included."""
    if not _is_sequence(value):
        raise TypeError(f"`{name}` must hold a key for each row; got {value!r}.")
    if isinstance(value, list | tuple):
        if not any(map(_is_sequence, value[:1])):
            return [(None, value)]
        if not is_dask(value[0]):
            n_rows = max(len(value), len(value[0])) if n_rows is None else n_rows
            # A list of tuples has one for each row, even if it could be read the other way round.
            by_row = isinstance(value, list) and isinstance(value[0], tuple)
            if (by_row and len(value) == n_rows) or len(value[0]) != n_rows:
                return [(None, column) for column in zip(*value, strict=True)]
        return [found for column in value for found in key_columns(column, name, n_rows)]
    if (columns := _labelled(value, name)) is not None:
        return [(None if key in (None, "") else str(key), column) for key, column in columns]
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [(field, np.asarray(value[field])) for field in value.dtype.names]
    if getattr(value, "ndim", 1) == 2:
        return [(None, value[:, j]) for j in range(value.shape[1])]
    return [(None, value)]


def encode_column(column: Any, name: str) -> Keys:
    """Return the keys of an array, a list or a series. Categories keep their own order."""
    pandas = sys.modules.get("pandas")
    kinds = (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray) if pandas else ()
    try:
        if hasattr(column, "to_native"):  # a narwhals series, which is slow to make again
            series, column = column, column.to_native()
            if not isinstance(column, kinds):
                return _from_series(series, name)
        if isinstance(column, kinds):
            return _from_pandas(column, name)
        if (found := labelled_columns(column, name)) is not None:
            (series,) = found[0].values()
            return _from_series(series, name)
        values = _objects(column) if isinstance(column, list | tuple) else np.asarray(column)
        if values.ndim != 1:
            raise ValueError(f"`{name}` must have one key a row, but its shape is {values.shape}.")
        return _from_array(values, mask_of(column))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(f"`{name}` must hold numbers, text or times: {error}.") from error


def are_lazy(value: Any) -> bool:
    """Return whether any form of keys has a Dask column. Of a long list, the first few tell."""
    if type(value) in (list, tuple, dict):
        return is_dask(*itertools.islice(value.values() if type(value) is dict else value, 16))
    return is_dask(value)


def are_numerals(column: Any) -> bool:
    return getattr(getattr(column, "type", None), "type_name", None) == NUMERALS


def _is_sequence(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _objects(values: Sequence[Any]) -> NDArray[Any]:
    return np.fromiter(values, object, len(values))


def _labelled(value: Any, name: str) -> Any:
    """Return the labelled columns of a frame, a dict or a series. pandas' keep their index."""
    if is_dask(value):
        is_frame = value.ndim == 2 and hasattr(value, "columns")
        return [(label, value[label]) for label in value.columns] if is_frame else None
    if pandas_index(value) is None and (views := plain_views(value)):
        return views.by_label().items()
    if (found := labelled_columns(value, name)) is None:
        return None
    return [
        (label, column.to_native() if hasattr(column, "to_native") else column)
        for label, column in found[0].items()
    ]


def _from_pandas(column: Any, name: str) -> Keys:
    pandas, dtype = sys.modules["pandas"], column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(column.to_numpy(), None)
    if isinstance(dtype, pandas.ArrowDtype):
        return encode_column(sys.modules["pyarrow"].array(column), name)
    array = column.to_numpy() if dtype == np.dtype(object) else getattr(column, "array", column)
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = np.asarray(dtype.categories)
        return _from_dictionary(array.codes, categories, ordered=True)
    is_text = isinstance(dtype, pandas.StringDtype)
    if is_text and len(column) < _FEW_ROWS:
        return _from_objects(np.asarray(array))
    codes, distinct = array.factorize() if is_text else pandas.factorize(array)
    values = np.asarray(distinct)
    if is_text and codes.min() >= 0 and is_plain_text(values.tolist()):
        order = distinct.argsort()
        codes = recode(codes.astype(np.int64, copy=False), order.argsort().astype(np.int64))
        return Keys(codes, (values[order],), (None,), True)
    return _from_dictionary(codes, values)


def _from_series(series: Any, name: str) -> Keys:
    """Encode a Polars or Arrow column, leaving text to its own library."""
    import narwhals.stable.v2 as nw

    dtype, native, is_polars = series.dtype, series.to_native(), series.implementation.is_polars()
    if dtype == nw.Struct:
        fields = native.struct.unnest() if is_polars else native.flatten()
        keys = crossed([encode_column(field, name) for field in fields])
        return keys._replace(levels=(_objects([*zip(*keys.levels, strict=True)]),), names=(None,))
    is_text = dtype == nw.String or (dtype == nw.Categorical and is_polars)
    if dtype == nw.Object or (is_text and len(native) < _FEW_ROWS):
        return _from_objects(_objects(native.to_list()) if is_polars else np.asarray(native))
    gaps = series.is_null().to_numpy() if series.null_count() else None
    is_number = dtype.is_float() or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
    is_time = dtype in (nw.Date, nw.Datetime, nw.Duration) and not getattr(dtype, "time_zone", None)
    if is_number or is_time or dtype == nw.Boolean:
        return _spread(_from_array(series.drop_nulls().to_numpy(), None), gaps)
    if not is_polars:
        return _from_arrow(native)
    polars, native = sys.modules["polars"], native.drop_nulls()
    if dtype == nw.Enum:
        categories = native.dtype.categories.to_numpy()
        return _spread(_from_dictionary(native.to_physical().to_numpy(), categories, True), gaps)
    if dtype == nw.String:  # with categories of its own, which leaves the global ones alone
        native = native.cast(polars.Categorical(polars.Categories.random()))
    codes, distinct = encode((native.to_physical() if is_text else native.rank("dense")).to_numpy())
    values = _objects(native.gather(_examples(codes, len(distinct))).to_list())
    return _spread(_from_used(codes, values), gaps)


def _examples(codes: Codes, n_codes: int) -> NDArray[np.intp]:
    """Return a row that has each code. The first few rows often have them all."""
    rows, first = np.full(n_codes, -1), codes[: 16 * n_codes + _FEW_ROWS]
    rows[first] = np.arange(len(first))
    if (is_lacking := rows < 0).any():
        later = np.flatnonzero(is_lacking.take(codes))
        rows[codes[later]] = later
    return rows


def _from_arrow(column: Any) -> Keys:
    arrow = sys.modules["pyarrow"]
    extension = column.type if isinstance(column.type, arrow.BaseExtensionType) else None
    stored = column.cast(extension.storage_type) if extension else column
    encoded = stored.dictionary_encode().unify_dictionaries().combine_chunks()
    codes, values = encoded.indices, encoded.dictionary
    if are_numerals(column):
        values = _spelt_by(values)
    elif extension:  # such as UUIDs, and pandas' periods
        values = np.asarray(extension.wrap_array(values).to_pandas(), object)
    elif getattr(values.type, "tz", None):
        values = _objects(values.to_pylist())
    else:
        values = values.to_numpy(zero_copy_only=False)
    codes = codes.cast("int64").fill_null(-1) if codes.null_count else codes
    return _from_dictionary(codes.to_numpy(), values, encoded.type.ordered)


def _spelt_by(texts: Any) -> NDArray[Any]:
    """Return the key that each Arrow text spells. Plain integers are left to Arrow."""
    with contextlib.suppress(ValueError):
        if (whole := texts.cast("int64")).cast(texts.type).equals(texts) and not texts.null_count:
            return whole.to_numpy()
    return _objects(list(map(spelt, texts.to_pylist())))


def _from_dictionary(codes: NDArray[Any], values: NDArray[Any], ordered: bool = False) -> Keys:
    """Return the keys of rows given as places among some values, or -1. Some may be unused."""
    given, (codes, used) = codes, encode(codes)
    n_gaps = int(np.count_nonzero(used[:1] < 0))
    is_own = not np.may_share_memory(codes, given)
    keys = _from_used(codes, values[used[n_gaps:]], n_gaps, ordered, is_own)
    return keys._replace(declared=values) if ordered else keys


def _from_used(
    codes: Codes, values: NDArray[Any], n_gaps: int = 0, ordered: bool = False, is_own: bool = True
) -> Keys:
    """Return the keys of codes that all occur. They may be overwritten if the array `is_own`."""
    keys = _from_array(values, None)
    if ordered:
        order = np.array([code for code in dict.fromkeys(keys.codes.tolist()) if code >= 0], int)
        places = np.append(order.argsort(), -1)
        keys = keys._replace(codes=places[keys.codes], levels=(keys.levels[0][order],))
    table = np.append(np.full(n_gaps, -1), keys.codes)
    if not np.array_equal(table, np.arange(len(table))):
        codes = recode(codes, table, out=codes if is_own else None)
    return Keys(codes, keys.levels, (None,), keys.complete and not n_gaps)


def _from_array(values: NDArray[Any], gaps: NDArray[np.bool_] | None) -> Keys:
    kind = values.dtype.kind
    if kind in "cV":
        raise TypeError(f"it has the dtype {values.dtype}")
    if kind in "OT":
        return _from_objects(values if gaps is None else np.where(gaps, np.array(None), values))
    if kind in "fmM":
        gaps = np.isnan(values) if gaps is None else np.isnan(values) | gaps
    found = _around_gaps(values + 0.0 if kind == "f" else values, gaps)  # -0.0 has other bytes
    if kind == "U" and not is_plain_text(found.levels[0].tolist()):
        return _from_dictionary(found.codes, found.levels[0].astype(object))
    return found


def _from_objects(values: NDArray[Any]) -> Keys:
    items = values.tolist()
    distinct = list(dict.fromkeys(items))
    if is_plain_text(distinct):
        levels = sorted(distinct)
        codes, numbers = dict(zip(levels, range(len(levels)), strict=True)), False
    else:
        keys = {item: key for item in distinct if (key := key_of(item)) is not None}
        keys = dict(zip(keys, united(list(keys.values())), strict=True))
        # Each key is shown as a value that stood for it, unless that is the text of a number.
        shown = {key: key if isinstance(item, str) else item for item, key in keys.items()}
        try:
            order = sorted(shown, key=shown.__getitem__)
        except TypeError:  # numbers first
            order = sorted(
                shown, key=lambda key: (0, key) if isinstance(key, Real) else (1, str(key))
            )
        levels, place = [shown[key] for key in order], {key: j for j, key in enumerate(order)}
        codes = {item: place.get(keys.get(item), -1) for item in distinct}
        numbers = all(isinstance(level, int | float | np.number) for level in levels)
        numbers = numbers and keys_of(np.array(levels)) == order
    found = np.fromiter(map(codes.__getitem__, items), np.int64, len(items))
    array = np.array(levels) if numbers else _objects(levels)
    return Keys(found, (array,), (None,), bool(found.min(initial=0) >= 0))


def _around_gaps(values: NDArray[Any], gaps: NDArray[np.bool_] | None) -> Keys:
    gaps = gaps if gaps is not None and gaps.any() else None
    codes, levels = encode(values if gaps is None else values[~gaps])
    return _spread(Keys(codes, (levels,), (None,), True), gaps)


def _spread(keys: Keys, gaps: NDArray[np.bool_] | None) -> Keys:
    """Return keys that were found without the `gaps`, with those put back."""
    if gaps is None:
        return keys
    codes = np.full(len(gaps), -1, np.int64)
    codes[~gaps] = keys.codes
    return keys._replace(codes=codes, complete=False)
