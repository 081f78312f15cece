"""The columns that a model was given."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from .table import Table

if TYPE_CHECKING:
    from .formula.design import Design


class Schema(NamedTuple):
    """The shapes and any names of X and y."""

    n_cols: int
    features: tuple[str, ...] | None
    target_shape: tuple[int, ...]  # () for a 1-D y
    targets: tuple[str, ...] | None
    positions: tuple[int, ...] | None = None  # of the features, if picked from among more
    design: "Design | None" = None  # which makes the columns from a frame, for a formula
    is_single: bool = False  # whether every feature was float32

    @classmethod
    def of(cls, X: Table, y: Table | None, is_single: bool) -> "Schema":
        targets = (y.shape[1:], y.names) if y else ((), None)
        return cls(X.width, X.names, *targets, is_single=is_single)

    @classmethod
    def of_design(cls, design: "Design") -> "Schema":
        targets = tuple(target.name for target in design.formula.targets)
        target_shape = (len(targets),) if len(targets) > 1 else ()
        return cls(len(design.names), design.names, target_shape, targets, design=design)

    @property
    def n_targets(self) -> int:
        return self.target_shape[0] if self.target_shape else 1

    @property
    def feature_names(self) -> tuple[str, ...]:
        return self.features or tuple(f"x{j + 1}" for j in self.positions or range(self.n_cols))

    @property
    def target_names(self) -> tuple[str, ...]:
        return self.targets or (
            tuple(f"y{t + 1}" for t in range(self.n_targets)) if self.target_shape else ("y",)
        )

    def picked(self, positions: Sequence[int]) -> "Schema":
        """Return the schema of some of the features."""
        names = tuple(self.features[j] for j in positions) if self.features else None
        return self._replace(n_cols=len(positions), features=names, positions=tuple(positions))

    def joined(self, other: "Schema") -> "Schema":
        """Return the schema of the rows of both, with any names that only `other` has."""
        if not (other.features or other.targets) and other.is_single >= self.is_single:
            return self
        return self._replace(
            features=self.features or other.features,
            targets=self.targets or other.targets,
            is_single=self.is_single and other.is_single,
        )
