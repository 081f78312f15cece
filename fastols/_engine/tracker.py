"""`Tracker`: the model of a stream, which follows a few rows at a time without solving again."""

import math

from .memory import Array, aligned_zeros, scratch
from .moments.algebra import penalised
from .moments.one_row import room_for_rows
from .moments.summary import Summary
from .rows.evaluate import Model
from .rows.formats import Role
from .rows.parts import Part, Rows
from .solve.elimination import DROPPED, solve_precisely
from .solve.rotated_model import load_factor, predict_row, refresh
from .solve.rotations import Factor, fade, rotate_rows


class Tracker:
    """It changes in place, so its owner must hold a lock, and drop it if an update fails."""

    __slots__ = ("_mix", "_patience", "_room", "_unused", "factor")

    def __init__(self, factor: Factor, mix: Array | None) -> None:
        self.factor, self._mix = factor, mix
        self._room = room_for_rows(factor.n_terms, factor.size)
        self._unused = 0.0  # rows since the last prediction
        self._patience = 16 + factor.n_terms // 4  # rows that cost about as much as a solve

    @classmethod
    def of(cls, summary: Summary, penalty: float, mix: Array | None = None) -> "Tracker | None":
        """Solve with an intercept, or return None if the fit needs more than the rank rule.

        If the rows to come have other features, `mix` has the summary's as weights on their terms.
        """
        summary, shape = penalised(summary, penalty), (summary.n_terms, summary.size)
        solution, status = solve_precisely(summary, True)
        if status not in (0, 0 if penalty else DROPPED):
            return None
        factor = Factor(aligned_zeros(Factor(None, *shape).floats_needed), *shape)
        return cls(factor, mix) if load_factor(factor, solution, summary, penalty) else None

    def follow(self, rows: Rows, sign: float = 1.0) -> int:
        """Do as `rotate_rows` does, unless solving again would be quicker."""
        self._unused += rows.n_rows
        if self._unused <= self._patience:
            ours = rows if self._mix is None else _mixed(rows, self._mix)
            if ours and (source := ours.source or ours.in_memory().source):
                return rotate_rows(self.factor, scratch(self._room), source, rows.n_rows, sign)
        self._unused = math.inf
        return 0

    def fade(self, by: float) -> None:
        fade(self.factor, by)

    def unless_behind(self) -> "Tracker | None":
        """Return this tracker, unless it has given up on rows that it was to follow."""
        return self if self._unused <= self._patience else None

    def predict(self, x: Array) -> float:
        """Return the first target's prediction, or NaN if `model` would give None."""
        self._unused = 0.0
        return predict_row(self.factor, x)

    def model(self) -> Model | None:
        """Return a copy of the model, or None if the summary must be solved again."""
        factor, self._unused = self.factor, 0.0
        if not refresh(factor):
            return None
        terms = factor.terms[: (factor.size - factor.n_terms) * factor.n_terms]
        return Model(factor.shift[: factor.size].copy(), terms.reshape(-1, factor.n_terms).copy())


def _mixed(rows: Rows, mix: Array) -> Rows | None:
    """Return rows in other features, unless a float64 copy would lose something of their dtypes."""
    if any(part.role is Role.VALUES and not part.is_plain for part in rows.parts):
        return None
    table, n_cols, n_terms = rows.copy(), len(mix), rows.n_terms
    features = table[:, 1:n_terms] @ mix[:, 1:].T + mix[:, 0]
    targets = Part(table[:, n_terms:], 1 + n_cols, rows.size - n_terms)
    parts = [Part(features, 1, n_cols), targets, Part(table[:, 0], 0)]
    return Rows(parts, rows.n_rows, n_cols, targets.width, rows.drop)
