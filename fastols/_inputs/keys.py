"""Columns of keys, such as groups or clusters, as codes and sorted levels."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._engine.rows.codes import Codes, encode, recode
from .._engine.rows.faults import BadValueError
from .arrays import mask_of
from .options import NATIVE
from .table import check_indexes, labelled_columns, pandas_index
from .views import plain_views


class Keys(NamedTuple):
    """Each row's code, which is -1 if its key is missing, and the key that each code stands for."""

    codes: Codes
    levels: tuple[NDArray[Any], ...]  # an array for each column of the key
    names: tuple[str | None, ...]
    complete: bool  # whether no key is missing

    @property
    def n_levels(self) -> int:
        return len(self.levels[0])

    def by_name(self) -> dict[str, NDArray[Any]]:
        """Return the levels of each column, under its own name or else "group" and a number."""
        count = len(self.names)
        spare = ["group"] if count == 1 else [f"group{j + 1}" for j in range(count)]
        names = [name or other for name, other in zip(self.names, spare, strict=True)]
        return dict(zip(names if len(set(names)) == count else spare, self.levels, strict=True))


def read_keys(value: Any, name: str, n_rows: int, index: Any) -> list[Keys]:
    """Return the keys in each column of `value`, for rows that may have a pandas `index`."""
    found = []
    for label, column in _columns(value, name, n_rows):
        check_indexes({"X": index, name: pandas_index(column)})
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


def encode_column(column: Any, name: str) -> Keys:
    """Return the keys of an array, a list or a series. Categories keep their own order."""
    pandas = sys.modules.get("pandas")
    kinds = (pandas.Series, pandas.Index, pandas.api.extensions.ExtensionArray) if pandas else ()
    try:
        if isinstance(column, kinds):
            return _from_pandas(column)
        if (found := labelled_columns(column, name)) is not None:
            return _from_series(*found[0].values())
        values = np.asarray(column, object if isinstance(column, list | tuple) else None)
        if values.ndim != 1:
            raise ValueError(f"`{name}` must have one key a row, but its shape is {values.shape}.")
        return _from_array(values, mask_of(column))
    except TypeError as error:
        raise TypeError(f"`{name}` has keys that cannot be put in order: {error}.") from error


def _columns(value: Any, name: str, n_rows: int) -> list[tuple[str | None, Any]]:
    if isinstance(value, str | bytes) or not hasattr(value, "__len__"):
        raise TypeError(f"`{name}` must hold a key for each row; got {value!r}.")
    if isinstance(value, list | tuple):
        nested = [
            hasattr(item, "__len__") and not isinstance(item, str | bytes) for item in value[:1]
        ]
        if not any(nested):
            return [(None, value)]
        # A list of tuples has one for each row, even if it could be read the other way round.
        by_row = isinstance(value, list) and isinstance(value[0], tuple) and len(value) == n_rows
        listed = zip(*value, strict=True) if by_row or len(value[0]) != n_rows else value
        return [found for column in listed for found in _columns(column, name, n_rows)]
    if (columns := _labelled(value, name)) is not None:
        return [
            (None if key in (None, "") else str(key), column) for key, column in columns.items()
        ]
    if isinstance(value, np.ndarray) and value.dtype.names:
        return [(field, np.asarray(value[field])) for field in value.dtype.names]
    if getattr(value, "ndim", 1) == 2:
        return [(None, column) for column in value.T]
    return [(None, value)]


def _labelled(value: Any, name: str) -> Mapping[Any, Any] | None:
    """Return the columns of a frame, a dict or a series. Those of pandas keep their index."""
    if pandas_index(value) is None and (views := plain_views(value)):
        return views.by_label()
    if (found := labelled_columns(value, name)) is None:
        return None
    return {
        label: column.to_native() if hasattr(column, "to_native") else column
        for label, column in found[0].items()
    }


def _from_pandas(column: Any) -> Keys:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_array(column.to_numpy(), None)
    codes, levels = sys.modules["pandas"].factorize(column, sort=True)
    return Keys(
        codes.astype(np.int64, copy=False),
        (np.asarray(levels),),
        (None,),
        codes.min(initial=0) >= 0,
    )


def _from_series(series: Any) -> Keys:
    """Encode a Polars or Arrow column, leaving text to its own library."""
    import narwhals.stable.v2 as nw

    dtype, native = series.dtype, series.to_native()
    gaps = series.is_null().to_numpy() if series.null_count() else None
    if dtype.is_integer() or dtype.is_float() or dtype in (nw.Boolean, nw.Date, nw.Datetime):
        return _spread(_from_array(series.drop_nulls().to_numpy(), None), gaps)
    if series.implementation.is_polars():
        polars = sys.modules["polars"]
        if dtype == nw.String:  # with categories of its own, which leaves the global ones alone
            native = native.cast(polars.Categorical(polars.Categories.random()))
        native = native.drop_nulls()
        is_coded = dtype in (nw.String, nw.Categorical, nw.Enum)
        keys = _from_array(
            (native.to_physical() if is_coded else native.rank("dense")).to_numpy(), None
        )
        examples = np.empty(keys.n_levels, np.intp)
        examples[keys.codes] = np.arange(len(native))
        keys = keys._replace(levels=(native.gather(examples).to_numpy(),))
        return _spread(keys if dtype == nw.Enum else _sorted(keys), gaps)
    import pyarrow.compute

    encoded = pyarrow.compute.dictionary_encode(native).unify_dictionaries().combine_chunks()
    keys = _from_array(encoded.indices.drop_null().to_numpy(), None)
    levels = encoded.dictionary.to_numpy(zero_copy_only=False)[keys.levels[0]]
    keys = keys._replace(levels=(levels,))
    return _spread(keys if encoded.type.ordered else _sorted(keys), gaps)


def _from_array(values: NDArray[Any], gaps: NDArray[np.bool_] | None) -> Keys:
    kind = values.dtype.kind
    if kind in "cV":
        raise TypeError(f"they have the dtype {values.dtype}")
    if kind in "OT":
        return _from_objects(values if gaps is None else np.where(gaps, np.array(None), values))
    if kind in "fmM":
        gaps = np.isnan(values) if gaps is None else np.isnan(values) | gaps
    return _around_gaps(values + 0.0 if kind == "f" else values, gaps)  # -0.0 has other bytes


def _from_objects(values: NDArray[Any]) -> Keys:
    items = values.tolist()
    absent = getattr(sys.modules.get("pandas"), "NA", None)
    codes = dict.fromkeys(items, -1)
    levels = sorted(key for key in codes if key is not None and key is not absent and key == key)
    complete = len(levels) == len(codes)
    codes.update(zip(levels, range(len(levels)), strict=True))
    numbers = all(isinstance(level, int | float | np.number) for level in levels)
    numbers = numbers and np.array(levels).tolist() == levels
    return Keys(
        np.fromiter(map(codes.__getitem__, items), np.int64, len(items)),
        (np.array(levels) if numbers else np.fromiter(levels, object, len(levels)),),
        (None,),
        complete,
    )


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


def _sorted(keys: Keys) -> Keys:
    order = np.argsort(keys.levels[0])
    return keys._replace(
        codes=recode(keys.codes, np.argsort(order)), levels=(keys.levels[0][order],)
    )
