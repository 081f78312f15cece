"""Transforms that must first learn something about their column, such as its mean."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas

from ..._engine.memory import Array
from .integers import as_floats, difference

Learned = dict[str, Any]  # of JSON values

_MOST_DEGREE = 50
_MOST_KNOTS = 2000


class Rule(NamedTuple):
    """A Gauss rule: a few weighted points with the same low moments as a column."""

    origin: float
    points: Array  # less `origin`
    weights: Array

    def recurrence(self, degree: int) -> tuple[list[float], list[float]]:
        """Return the Jacobi matrix of the orthonormal polynomials, as far as they exist.

        Its diagonal starts with the mean of the points, and the line beside that with their sd.
        """
        diagonal: list[float] = []
        beside: list[float] = []
        current = np.sqrt(self.weights / self.weights.sum())
        previous = np.zeros_like(current)
        while True:
            diagonal.append(float((self.points * current * current).sum()))
            if len(diagonal) > degree:
                return diagonal, beside
            rest = (self.points - diagonal[-1]) * current - previous
            norm = float(np.sqrt((rest * rest).sum()))
            if norm <= 1e-12 * max(beside, default=0.0):
                return diagonal, beside
            beside.append(norm)
            current, previous = rest / norm, norm * current

    def condensed(self, degree: int) -> "Rule":
        """Return at most ``degree + 1`` points with the same `recurrence`."""
        if len(self.points) <= degree:
            return self
        diagonal, beside = self.recurrence(degree)
        points, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside, -1))
        return Rule(self.origin, points, self.weights.sum() * vectors[0] ** 2)


@dataclass(frozen=True)
class _Polynomial:
    """A polynomial of x that its moments settle, so that it can be learned in batches."""

    degree: int

    learns, in_batches = True, True

    def observe(self, x: Array) -> Rule:
        origin = float(x[0]) if len(x) else 0.0
        return Rule(origin, difference(x, origin), np.ones(len(x))).condensed(self.degree)

    def merge(self, first: Rule, second: Rule) -> Rule:
        if not len(first.points):
            return second
        points = np.append(first.points, second.points + (second.origin - first.origin))
        weights = np.append(first.weights, second.weights)
        return Rule(first.origin, points, weights).condensed(self.degree)

    def learn(self, rule: Rule) -> Learned:
        diagonal, beside = rule.recurrence(self.degree) if len(rule.points) else ([], [])
        if len(diagonal) <= self.degree:
            raise ValueError(f"it needs {self.degree + 1} or more distinct values")
        centres = [rule.origin + entry for entry in diagonal]
        return {"count": round(rule.weights.sum()), "centres": centres, "norms": beside}


@dataclass(frozen=True)
class _Standardised(_Polynomial):
    center: bool
    ddof: float

    def apply(self, x: Array, learned: Learned) -> Array:
        x = difference(x, learned["centres"][0]) if self.center else as_floats(x)
        if self.degree:
            x = x / (learned["norms"][0] / np.sqrt(1 - self.ddof / learned["count"]))
        return x


class _Orthogonal(_Polynomial):
    def apply(self, x: Array, learned: Learned) -> Array:
        columns, previous = [np.full(len(x), learned["count"] ** -0.5)], 0.0
        for centre, norm in zip(learned["centres"], learned["norms"], strict=False):
            columns.append((difference(x, centre) * columns[-1] - previous) / norm)
            previous = norm * columns[-2]
        return np.column_stack(columns[1:])


class _Powers(_Polynomial):
    learns = False

    def apply(self, x: Array, learned: Learned) -> Array:
        return as_floats(x)[:, None] ** np.arange(1, self.degree + 1)


class _Spline:
    """One of formulaic's bases. Without given knots and bounds, it needs all of x at once."""

    in_batches = False

    def __init__(self, name: str, df: int | None = None, **options: Any) -> None:
        if any(option.startswith("_") for option in options):
            raise ValueError("it has no private options")
        if (knots := options.get("knots")) is not None:
            options["knots"] = sorted(knots)
        self._given_knots: Any = knots
        if max(df or 0, len(knots or ())) > _MOST_KNOTS or options.get("degree", 0) > _MOST_DEGREE:
            raise ValueError(f"it may have {_MOST_KNOTS:,} columns, of degree up to {_MOST_DEGREE}")
        self._name = name
        self._options: dict[str, Any] = {"df": df, **options}
        self.learns = "constraints" in options or any(
            options.get(option) is None for option in ("knots", "lower_bound", "upper_bound")
        )

    @property
    def unsorted_knots(self) -> list[float] | None:
        """The whole knot vector of a fixed B-spline, with its knots as given, if out of order."""
        options = self._options
        if self._name != "bs" or self.learns or self._given_knots == options["knots"]:
            return None
        knots = [options["lower_bound"], *self._given_knots, options["upper_bound"]]
        return np.pad(knots, options.get("degree", 3), mode="edge").tolist()

    def observe(self, x: Array) -> Array:
        return as_floats(x)

    def learn(self, x: Array) -> Learned:
        (state,) = self._basis(x, {}).model_spec.transform_state.values()
        return {key: np.asarray(value).tolist() for key, value in state.items()}

    def apply(self, x: Array, learned: Learned) -> Array:
        gaps = np.isnan(x := as_floats(x))
        filler = (self._options | learned)["lower_bound"]
        state = {
            key: np.array(value) if np.ndim(value) else value for key, value in learned.items()
        }
        basis = self._basis(np.where(gaps, filler, x), state)
        if not basis.shape[1]:
            raise ValueError("it has no columns. Give it more knots or a higher degree")
        return np.where(gaps[:, None], np.nan, basis)

    def _basis(self, x: Array, state: Learned) -> Any:
        from formulaic import ModelSpec  # slow to import
        from formulaic.errors import FormulaicError

        call = f"{self._name}(x, **options)"
        spec = ModelSpec.from_spec(
            f"0 + {call}", transform_state={call: state}, na_action="ignore", output="numpy"
        )
        try:
            return spec.get_model_matrix(pandas.DataFrame({"x": x}), {"options": self._options})
        except FormulaicError as error:
            raise ValueError(error.__cause__ or error) from None


def _standardize(center: bool = True, rescale: bool = True, ddof: float = 0) -> _Standardised:
    if not (isinstance(center, bool) and isinstance(rescale, bool)):
        raise ValueError("`center` and `rescale` must be True or False")
    return _Standardised(int(rescale), center, ddof)


def _poly(degree: int = 1, raw: bool = False) -> _Polynomial:
    if degree not in range(1, _MOST_DEGREE + 1):
        raise ValueError(f"the degree must be a whole number from 1 to {_MOST_DEGREE}")
    return (_Powers if raw else _Orthogonal)(int(degree))


# Each takes the options that follow x.
TRANSFORMS: dict[str, Callable[..., Any]] = {
    "center": functools.partial(_Standardised, 0, True, 0),
    "scale": _standardize,
    "standardize": _standardize,
    "poly": _poly,
    **{name: functools.partial(_Spline, name) for name in ("bs", "cr", "cc")},
}
