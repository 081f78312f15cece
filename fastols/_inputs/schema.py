"""The columns that a model was given, and how new rows are matched to them."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from .table import Table


class Schema(NamedTuple):
    """The shapes and any names of X and y."""

    n_cols: int
    features: tuple[Hashable, ...] | None
    target_shape: tuple[int, ...]  # () for a 1-D y
    targets: tuple[Hashable, ...] | None

    @classmethod
    def of(cls, X: Table, y: Table) -> "Schema":
        return cls(X.width, X.names, (y.width,) if y.ndim == 2 else (), y.names)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(map(str, self.features or (f"x{j + 1}" for j in range(self.n_cols))))

    @property
    def target_names(self) -> tuple[str, ...]:
        numbered = [f"y{t + 1}" for t in range(*self.target_shape)] if self.target_shape else ["y"]
        return tuple(map(str, self.targets or numbered))

    def read_features(self, X: Any) -> Table:
        table = Table(X, "X", 1)
        if table.width != self.n_cols:
            hint = " For a single row, pass `[row]`." if table.ndim == 1 else ""
            raise ValueError(
                f"`X` has {table.width} column(s) (shape {table.shape}) but the model has {self.n_cols}.{hint}"
            )
        return table

    def read_targets(self, y: Any) -> Table:
        table, n_targets = (
            Table(y, "y", 1 + self.n_cols),
            self.target_shape[0] if self.target_shape else 1,
        )
        if table.width != n_targets:
            raise ValueError(
                f"`y` has {table.width} column(s) (shape {table.shape}) but the model has {n_targets}."
            )
        return table
