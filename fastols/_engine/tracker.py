"""`Tracker`: the model of a stream, which follows a few rows at a time without solving again."""

from .memory import NO_FLOATS, Array, aligned_zeros, scratch
from .moments.algebra import penalised
from .moments.one_row import room_for_rows
from .moments.summary import Summary
from .penalties.faint import FAINT
from .rows.evaluate import Model
from .rows.parts import Rows
from .solve.elimination import DROPPED, solve_precisely
from .solve.least_norm import largest_inflation
from .solve.rotated_model import load_factor, predict_row, refresh
from .solve.rotations import Factor, fade, rotate_rows


class Tracker:
    """It changes in place, so its owner must hold a lock, and drop it if an update fails."""

    __slots__ = ("_mix", "_patience", "_room", "_unused", "factor")

    def __init__(self, factor: Factor, mix: Array | None) -> None:
        self.factor, self._mix = factor, NO_FLOATS if mix is None else mix
        n_terms = factor.n_terms if mix is None else mix.shape[1]
        self._room = room_for_rows(n_terms, n_terms + factor.size - factor.n_terms)
        self._unused = 0  # rows since the last prediction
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
        if penalty and largest_inflation(solution, summary) * FAINT >= 1:
            return None
        factor = Factor(aligned_zeros(Factor(None, *shape).floats_needed), *shape)
        return cls(factor, mix) if load_factor(factor, solution, summary, penalty) else None

    def follow(self, rows: Rows, sign: float = 1.0) -> int:
        """Do as `rotate_rows` does, unless solving again would be quicker."""
        self._unused += rows.n_rows
        if self._unused > self._patience:
            return 0
        source, mix = rows.source or rows.in_memory().source, self._mix
        assert source
        room = scratch(self._room)
        return rotate_rows(self.factor, room, source, rows.n_rows, sign, mix, mix is not NO_FLOATS)

    def fade(self, by: float) -> None:
        fade(self.factor, by)

    def unless_behind(self) -> "Tracker | None":
        """Return this tracker, unless it has given up on rows that it was to follow."""
        return self if self._unused <= self._patience else None

    def predict(self, x: Array) -> float:
        """Return the first target's prediction, or NaN if `model` would give None."""
        self._unused = 0
        return predict_row(self.factor, x)

    def model(self) -> Model | None:
        """Return a copy of the model, or None if the summary must be solved again."""
        factor, self._unused = self.factor, 0
        if not refresh(factor):
            return None
        terms = factor.terms[: (factor.size - factor.n_terms) * factor.n_terms]
        return Model(factor.shift[: factor.size].copy(), terms.reshape(-1, factor.n_terms).copy())
