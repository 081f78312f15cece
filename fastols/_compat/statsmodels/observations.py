"""The rows of an `OLS` or `WLS` model, which its results refer to."""

import sys
from collections.abc import Container
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from ..._engine.memory import Array
from ..._engine.rows.faults import raise_first_fault
from ..._engine.rows.parts import Labels, Rows
from ..._engine.threads import cached_property
from ..._inputs.problem import read
from ..._inputs.table import Data, Table, pandas_index
from ..._results.hypothesis import in_order_of
from ..._results.state import VERSION, migrated
from .constant import constant_columns
from .model_data import ModelData

if TYPE_CHECKING:
    from ..._inputs.formula.design import Design


_LABELS = Labels("exog", "endog", gap_remedy='Pass missing="drop" to leave such rows out.')

_FROM_ROWS = ("_rows", "_data", "exog", "endog", "weights")
_REMOVED = "This needs the model's rows, which `remove_data` took out. Use it before that call."


class Observations:
    """`endog`, `exog` and `weights`, with their names and any pandas labels."""

    _design: "Design | None" = None  # of a model from a formula
    _labelled: "Observations | None" = None  # the model, if this is a copy of it without labels

    def __init__(
        self,
        endog: Data,
        exog: Data,
        weights: Data = 1.0,
        missing: Literal["none", "drop", "raise"] = "none",
        hasconst: bool | None = None,
    ) -> None:
        check_missing(missing)
        self._y, self._X, self._hasconst = snapshot(endog), snapshot(exog), hasconst
        self._weights: Any = None
        if not (np.isscalar(weights) and weights == 1):
            is_labelled = pandas_index(weights) is not None or np.ma.isMaskedArray(weights)
            self._weights = weights.copy() if is_labelled else np.array(weights)[()]
        self._used: NDArray[np.bool_] | None = None  # which of the given rows, if not all
        self._rows, schema = read(self._X, self._y, self._weights, False, _LABELS)
        if schema.n_targets != 1:
            raise ValueError(
                f"`endog` must be one column, but it has {schema.n_targets}. For several targets, "
                "use `fastols.fit`."
            )
        self._names, self._target_names = schema.features, schema.targets
        self._n_cols = schema.n_cols
        index = pandas_index(exog)
        self._row_labels = pandas_index(endog) if index is None else index
        self._column_labels = None if index is None else getattr(exog, "columns", None)
        if missing == "raise":
            raise_first_fault(self._rows)
        elif missing == "drop":
            self._drop_gaps()

    def __getstate__(self) -> dict[str, Any]:
        """Save no data but the model's own, and a formula's columns as plain arrays."""
        state = {name: value for name, value in vars(self).items() if name not in _FROM_ROWS}
        if "_X" in state:
            given = (self._X, self._y) if self._design is None else (self.exog, self.endog)
            state["_X"], state["_y"] = map(_detached, given)
        if self._design is not None:
            state |= {"_design": self._design.to_state(), "_version": VERSION}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "_design" in state:
            from ..._inputs.formula.design import Design

            saved = {"version": state.get("_version", 1), "formula": state["_design"]}
            self._design = Design.from_state(migrated(saved)["formula"])

    @cached_property
    def exog(self) -> Array:
        return _as_floats(self._X)

    @cached_property
    def endog(self) -> Array:
        return _as_floats(self._y)[:, 0]

    @cached_property
    def weights(self) -> Array:
        return self._rows.weights()

    @property
    def wexog(self) -> Array:
        return self.exog * np.sqrt(self.weights)[:, None]

    @property
    def wendog(self) -> Array:
        return self.endog * np.sqrt(self.weights)

    @property
    def nobs(self) -> float:
        return float(np.count_nonzero(self.weights))

    @cached_property
    def exog_names(self) -> list[str]:
        if self._names is not None:
            return list(self._names)
        constant = constant_columns(self.exog)[:1]
        names = [f"x{j}" for j in range(1, self._n_cols + 1 - len(constant))]
        return [*names[: constant[0]], "const", *names[constant[0] :]] if constant else names

    @property
    def endog_names(self) -> str:
        return self._target_names[0] if self._target_names else "y"

    @property
    def data(self) -> ModelData:
        """Names and labels, where statsmodels' own functions look for them."""
        return ModelData(self._labelled or self)

    @cached_property
    def _rows(self) -> Rows:
        return read(self._X, self._y, self._weights, False, _LABELS)[0]

    # These two hide behind the attributes that `__init__` sets, while those exist.

    @cached_property
    def _X(self) -> Data:
        raise ValueError(_REMOVED)

    @cached_property
    def _y(self) -> Data:
        raise ValueError(_REMOVED)

    def _altered(self, without: Container[str] = (), **changes: Any) -> Self:
        """Return a shallow copy with some attributes left out, and some changed."""
        twin = object.__new__(type(self))
        kept = {name: value for name, value in vars(self).items() if name not in without}
        vars(twin).update(kept, **changes)
        return twin

    def _without_rows(self) -> Self:
        """Keep the names, and whether there were weights or labels."""
        return self._altered(
            ("_X", "_y", *_FROM_ROWS),
            exog_names=self.exog_names,
            _used=None,
            _labelled=None,
            _weights=None if self._weights is None else 1.0,
            _row_labels=None if self._row_labels is None else [],
        )

    def _drop_gaps(self) -> None:
        rows = self._rows
        complete = [~np.isnan(batch).any(axis=1) for _, batch in rows.batches()]
        used = np.concatenate([np.empty(0, bool), *complete])
        if not used.all():
            table, self._used = rows.copy()[used], used
            self._X = table[:, 1:-1].astype(np.float32 if rows.is_single else float)
            self._y = table[:, -1]
            del self._rows
            self._weights = None if self._weights is None else table[:, 0]
            self._row_labels = None if self._row_labels is None else self._row_labels[used]

    def _new_rows(self, exog: Data, transform: bool) -> Table:
        """Return rows to predict for. A frame that has the model's names is matched by them."""
        if self._design is not None and transform:
            from ..._inputs.formula.tables import features_of, with_constant

            frame = exog
            if pandas_index(exog) is not None and exog.ndim == 1:  # one column, or else one row
                is_column = exog.name in self._design.formula.uses
                frame = exog.to_frame() if is_column else exog.to_dict()
            return with_constant(self._design, features_of(self._design, frame, None))
        if np.ndim(exog) < 2 and not isinstance(exog, dict):
            values = np.asarray(in_order_of(self._names or (), exog))
            exog = values.reshape((1, -1) if self._n_cols > 1 else (-1, 1))
        table = Table(exog, "exog", 1)
        names = self._names
        if names and table.names != names and set(table.names or ()) >= set(names):
            table = Table(exog, "exog", 1, names, spare_ok=True)
        if table.width != self._n_cols:
            raise ValueError(
                f"`exog` has {table.width} column(s), but the model has {self._n_cols}."
            )
        return table


def _as_floats(values: Data) -> Array:
    """Return a matrix, which may be a view of an array but is never one of a frame."""
    return Table(values, "exog", 1).matrix().astype(float, copy=type(values) is not np.ndarray)


def _detached(values: Data) -> Data:
    """Return data that pickles alone. A slice of Arrow data would take its whole buffer along."""
    if isinstance(values, dict):
        return {name: _detached(column) for name, column in values.items()}
    is_arrow = type(values).__module__.startswith("pyarrow")
    return values.take(np.arange(len(values))) if is_arrow else values


def check_missing(missing: str) -> None:
    if missing not in ("none", "drop", "raise"):
        raise ValueError(f'`missing` must be "none", "drop" or "raise"; got {missing!r}.')


def snapshot(value: Data) -> Data:
    """Return data as it is now, so that later edits cannot reach the results.

    As in statsmodels, an array is not copied.
    """
    if type(value) is np.ndarray:
        return value
    if type(value) is list:
        return [row.copy() if type(row) is list else row for row in value]
    if type(value) is dict:
        return {name: snapshot(column) for name, column in value.items()}
    if (polars := sys.modules.get("polars")) and isinstance(
        value, polars.DataFrame | polars.Series
    ):
        return value.clone()
    if pandas_index(value) is None or isinstance(value, Table):
        return value
    pandas = sys.modules["pandas"]
    copies_on_write = pandas.__version__[:2] != "2." or pandas.options.mode.copy_on_write is True
    return value.copy(deep=not copies_on_write)
