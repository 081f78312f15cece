"""`Design`: the columns of a formula, given the levels of its categories.

Rows are summed in a *running* design, in which each category leaves out the commonest level of the
first batch, and a new level only adds columns that were zero so far. It stays of full rank, and so
in the fast tier, whatever the contrasts. The *final* design is patsy's, and a linear map of the
running one.
"""

import collections
import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..._engine.rows.formats import Role
from ..._engine.rows.parts import Labels, Part, Rows
from ..._engine.threads import cached_property
from ..batches import Batch
from ..key_rule import Key, places_among
from ..wording import listed
from .blocks import Block, combinations, parts_of, places
from .columns import Coded, Use, gaps_in, kinds_in
from .contrasts import Coding, treatment
from .expressions import DesignColumn
from .factors import Factor
from .indicators import Profile, as_cells, profiles_in
from .levels import (
    Levels,
    Shape,
    final_levels,
    is_numeral,
    is_sound,
    shape_from_state,
    shape_to_state,
)
from .parse import UNNAMED_WEIGHTS, Formula, Term
from .slips import refuse_slips
from .terms import Plan, check_size, final_plans, reduced_plans
from .values import Values

MOST_COLUMNS = 2000  # the time to sum a row grows with their square
_MOST_WITHOUT_CATEGORIES = 20_000


class Design:
    """It is never changed. Until a row is complete it has no shapes, and so no columns.

    If it is `padded`, a category of one level has a column of zeros, so that fits report it.
    """

    _is_lenient = False
    _origin: "tuple[Design, str] | None" = None  # of a stage: the whole design, and any target

    def __init__(
        self,
        formula: Formula,
        shapes: Mapping[str, Shape],
        final: bool = False,
        padded: bool = False,
    ) -> None:
        self.formula, self.shapes = formula, dict(shapes)
        self.is_final, self._padded = final, padded
        self._levels = {
            name: final_levels(formula.factors[name].levels, shape) if final else shape.seen
            for name, shape in shapes.items()
            if isinstance(shape, Levels)
        }
        check_size(formula.terms, self._levels)
        self._plans = final_plans(formula, self._levels) if final and shapes else {}
        plans = [plan for own in self._plans.values() for plan in own]
        if shapes and not final:
            plans = reduced_plans(formula.terms, self._levels)
        self._check_width(plans)
        self.blocks = list(map(self._block, plans))
        self.names = tuple(name for block in self.blocks for name in block.names())
        if len(set(self.names)) < len(self.names):
            name = collections.Counter(self.names).most_common(1)[0][0]
            raise ValueError(
                f"Two terms would both be called {name!r}. Rename a column or a level."
            )

    def _check_width(self, plans: list[Plan]) -> None:
        sizes: dict[str, Any] = self.shapes | {name: len(of) for name, of in self._levels.items()}
        widths = [
            math.prod(sizes[name] - (not whole) for name, whole in plan.items()) for plan in plans
        ]
        if sum(widths) > MOST_COLUMNS and self._levels:
            widest = plans[widths.index(max(widths))]
            count = math.prod(sizes[name] for name in widest)
            raise ValueError(
                f"`{self.formula.name_of((*widest,))}` has {count:,} levels or more, which makes "
                f"{sum(widths):,} columns, but a formula with categories may have "
                f"{MOST_COLUMNS:,}. Absorb it, as in `y ~ x | firm`, group its rare levels or, if "
                "it should be numbers, convert it."
            )
        if sum(widths) > _MOST_WITHOUT_CATEGORIES:
            raise ValueError(
                f"The formula makes {sum(widths):,} columns, but it may have "
                f"{_MOST_WITHOUT_CATEGORIES:,}. Use fewer terms, or give `fit` the columns."
            )

    def _block(self, plan: Plan) -> Block:
        block = Block({name: self._coding(name, whole) for name, whole in plan.items()})
        factors = [self.formula.factors[name] for name in plan]
        return as_cells(block, factors, self.formula.intercept) if self.is_final else block

    def _coding(self, name: str, whole: bool) -> Coding:
        factor = self.formula.factors[name]
        contrast, label = (factor.contrast, factor.label) if self.is_final else (treatment, "")
        if isinstance(width := self.shapes[name], int):
            return Coding([f"[{j}]" for j in range(width)] if width > 1 else [""], label=label)
        levels = self._levels[name]
        try:
            coding = contrast(levels, whole)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Cannot code `{name}`: {str(error).rstrip('.')}.") from None
        if self._padded and not coding.suffixes:
            suffix = f"::{levels[0]}" if label else f"[T.{levels[0]}]"
            coding = Coding([suffix], levels, np.zeros((len(levels), 1)), dummies=True)
        return coding._replace(label=label) if label else coding

    @property
    def uses(self) -> dict[str, Use]:
        """What each factor must be read as."""
        return {name: "labels" if name in self._levels else "numbers" for name in self.shapes}

    def has_only_words(self, name: str) -> bool:
        return name in self._levels and not any(map(is_numeral, self._levels[name]))

    @cached_property
    def term_columns(self) -> dict[Term, range]:
        """The final columns of each term but the intercept, in order."""
        if not self.is_final:
            return self.final.term_columns
        columns, start, blocks = {}, 0, iter(self.blocks)
        for term, plans in self._plans.items():
            columns[term] = range(start, start := start + sum(next(blocks).width for _ in plans))
        return columns

    @property
    def profiles(self) -> list[Profile]:
        """The columns of each ``i(...)`` in a final design, by level."""
        starts = itertools.accumulate((block.width for block in self.blocks), initial=0)
        return [
            profile
            for block, start in zip(self.blocks, starts, strict=False)
            for name, coding in block.codings.items()
            if coding.label and not self.formula.factors[name].is_second
            for profile in profiles_in(block, name, start)
        ]

    @property
    def n_endogenous(self) -> int:
        """The number of final columns that come after the exogenous ones."""
        return sum(len(self.term_columns[term]) for term in self.formula.endogenous)

    @property
    def n_instruments(self) -> int:
        """The number of final columns that come last, after the endogenous ones."""
        return sum(len(self.term_columns[term]) for term in self.formula.instruments)

    @cached_property
    def structural(self) -> "Design":
        """The design without its instruments, which is all that a prediction needs."""
        return self._stage(None) if self.formula.endogenous and self.formula.instruments else self

    def first_stage(self, name: str) -> "Design":
        """Return the design that explains an endogenous column."""
        if self.shapes.get(name) == 1:
            return self._stage(replace(self.formula.factors[name], use="numbers"))
        return self._stage(Factor(name, DesignColumn(self.structural, name), "numbers"))

    def _stage(self, target: Factor | None) -> "Design":
        formula = self.formula.stage(target)
        shapes = {name: shape for name, shape in self.shapes.items() if name in formula.factors}
        stage = Design(formula, shapes, self.is_final, self._padded)
        stage._origin = self, target.name if target else ""
        return stage

    @cached_property
    def lenient(self) -> "Design":
        """The same design, to which an unknown level in a new row is a gap."""
        twin = copy.copy(self)
        twin._is_lenient = True
        return twin

    # Growing

    def grown(self, values: Values) -> "Design | None":
        """Return the running design with any levels that are new among the kept rows.

        Rows that are all dropped say nothing of types or levels, and may give None.
        """
        shapes: dict[str, Shape] = {}
        for name, factor in values.factors.items():
            if not isinstance(factor, Coded):
                shapes[name] = math.prod(factor.shape[1:])
                continue
            is_known = name in self._levels and set(factor.levels) <= set(self._levels[name])
            seen: Any = () if is_known else values.occurring(name)
            if self.formula.as_patsy and factor.are_floats:
                seen = tuple(map(float, seen))
            is_category = factor.is_ordered if values.batch.is_from_file else factor.is_declared
            shapes[name] = Levels(seen, factor.order, not is_category)
        settled = self.shapes and all(_fits(self.shapes[name], shapes[name]) for name in shapes)
        if not (settled or values.has_complete_row()):
            return None
        kinds = self._kinds_in(values.batch, values.formula.uses, shapes)
        return self._joined(shapes, values.formula.weights, kinds)

    def _kinds_in(
        self, batch: Batch, uses: Mapping[str, set[Use]], shapes: Mapping[str, Shape]
    ) -> dict[str, str]:
        """Return the kinds of the columns that are not just labels."""
        compared = self.formula.compared
        names = (
            name
            for name, own in uses.items()
            if name in compared
            or "numbers" in own
            or ("either" in own and not isinstance(shapes.get(name), Levels))
        )
        at_hand = filter(batch.columns.__contains__, names)  # `Values.take` keeps only keys
        return kinds_in(batch, at_hand, self.formula.kinds, compared)

    def merged(self, other: "Design") -> "Design":
        """Return the running design of the rows of both."""
        weights = (other if other.shapes else self).formula.weights
        return self._joined(other.shapes, weights, other.formula.kinds)

    def _joined(
        self, shapes: Mapping[str, Shape], weights: str | None, kinds: dict[str, str]
    ) -> "Design":
        """Return the running design with these levels too. It is this one if they add nothing."""
        both = dict(self.shapes)
        for name, theirs in shapes.items():
            ours = both.setdefault(name, theirs)
            if not _fits(ours, theirs):
                raise ValueError(
                    f"`{name}` holds {_kind(ours)} in some rows and {_kind(theirs)} in others. "
                    f"Give it one type throughout, or write `C({name})` if it is a category."
                )
            if isinstance(ours, Levels) and isinstance(theirs, Levels):
                both[name] = levels = ours.joined(theirs)
                factor, before = self.formula.factors[name], self._levels.get(name, ())
                if factor.use == "either" and len(levels.seen) > len(before):
                    refuse_slips(name, before, levels.seen, levels.is_text)
                allowed = factor.levels
                if allowed and -1 in (found := places_among(theirs.seen, allowed)):
                    raise _unknown_level(
                        name, theirs.seen[found.index(-1)], allowed, "make the value missing"
                    )
        formula = self.formula
        formula.check_kinds(kinds)
        if weights != formula.weights != UNNAMED_WEIGHTS:
            formula = replace(formula, weights=UNNAMED_WEIGHTS if self.shapes else weights)
        if not kinds.keys() <= formula.kinds.keys():
            formula = replace(formula, kinds=formula.kinds | kinds)
        return self if both == self.shapes and formula is self.formula else Design(formula, both)

    @cached_property
    def final(self) -> "Design":
        shapes = dict(self.shapes)
        for name, shape in self.shapes.items():  # booleans always have two levels, as in patsy
            if isinstance(shape, Levels) and type(shape.seen[0]) is bool and len(shape.seen) == 1:
                shapes[name] = shape.joined(Levels((False, True)))
        return Design(self.formula, shapes, final=True, padded=not self.formula.as_patsy)

    def baselines_last(self) -> list[tuple[NDArray[np.intp], NDArray[np.bool_]]]:
        """Return the columns with chosen baselines last in their blocks, and which those are.

        A first stage has its own, since an instrument that equals an endogenous column is needed.
        """
        codings = (coding for block in self.blocks for coding in block.codings.values())
        if all(coding.baseline is None for coding in codings):
            return []
        marks = np.concatenate([np.array(block.baselines(), bool) for block in self.blocks])
        blocks = np.arange(len(self.blocks)).repeat([block.width for block in self.blocks])
        order, end = np.lexsort((marks, blocks)), len(marks) - self.n_instruments
        first_stage = np.delete(order, slice(end - self.n_endogenous, end))
        orders = [order[:end], first_stage] if self.n_instruments else [order]
        return [(own, marks[own]) for own in orders]

    def conversion(self, other: "Design") -> NDArray[np.float64]:
        """Return each column of `other`, which has all our levels, as weights on ``[1, ours]``."""
        weights = np.zeros((len(other.names), 1 + len(self.names)))
        if not self.shapes:
            return weights
        # A column is known by its factors' picks: a numeric column, or a level past the first.
        ours = [frozenset[Any]()]
        for block in self.blocks:
            ours += map(frozenset, combinations([self._picks(name) for name in block.codings]))
        place = {picks: column for column, picks in enumerate(ours)}
        start = 0
        for block in other.blocks:
            choices = []
            product: NDArray[Any] = np.ones((1, 1))
            for name, coding in block.codings.items():
                if coding.matrix is None:
                    picks, matrix = self._picks(name), np.eye(len(coding.suffixes))
                else:
                    matrix = coding.matrix[places_among(self._levels[name], coding.levels)]
                    matrix[1:] -= matrix[0]
                    picks = [None, *self._picks(name)]
                choices.append(picks)
                product = np.kron(matrix, product) if len(choices) > 1 else matrix  # kron is slow
            columns = [place[frozenset(filter(None, picks))] for picks in combinations(choices)]
            chosen = slice(None) if block.chosen is None else block.chosen
            weights[start : start + block.width, columns] = product.T[chosen]
            start += block.width
        return weights

    def _picks(self, name: str) -> list[Any]:
        shape = self.shapes[name]
        picks = range(shape) if isinstance(shape, int) else shape.seen[1:]
        return [(name, pick) for pick in picks]

    # Reading

    def rows(self, values: Values) -> Rows:
        """Return ``[weights, X, y]``, to be summed without the rows that have a gap."""
        n_cols, targets = len(self.names), values.targets
        parts = [
            part for at, y in enumerate(targets.values(), 1 + n_cols) for part in parts_of(y, at)
        ]
        parts += self._parts(values.factors)
        parts += [Part(gaps, 1, 1, Role.MASK) for gaps in values.key_gaps.values()]
        if values.weights is not None:
            parts.append(Part(values.weights, 0))
        labels = Labels("data", "data", features=self.names, targets=list(targets))
        return Rows(parts, values.batch.n_rows, n_cols, len(targets), True, labels)

    def new_rows(self, batch: Batch) -> Rows:
        """Return the features of rows to predict. An unknown level is an error, by default."""
        self.formula.check_kinds(self._kinds_in(batch, self.formula.feature_uses, self.shapes))
        factors = {
            name: self.formula.factors[name].evaluate(batch, self.formula.learned, use)
            for name, use in self.uses.items()
        }
        for name, factor in factors.items():
            if isinstance(factor, Coded):
                unknown = places(factor, self._levels[name]) < 0
                unknown[-1] = False
                if unknown.any() and len(codes := factor.codes[unknown[factor.codes]]):
                    if not self._is_lenient:
                        raise _unknown_level(
                            name, factor.levels[codes[0]], self._levels[name], 'pass unseen="nan"'
                        )
                    known = np.where(unknown[factor.codes], -1, factor.codes)
                    factors[name] = factor._replace(codes=known)
            elif math.prod(factor.shape[1:]) != self.shapes[name]:
                raise ValueError(
                    f"`{name}` must give {self.shapes[name]} column(s), as in the fit."
                )
        return Rows(self._parts(factors), batch.n_rows, len(self.names), 0)

    def _parts(self, factors: Mapping[str, Any]) -> list[Part]:
        parts: list[Part] = []
        column, unread = 1, dict(factors)
        for block in self.blocks:
            if block.width:
                parts += block.parts(factors, column)
                column += block.width
                for name in block.codings:
                    unread.pop(name, None)
        # A category of one level has no column to show its gaps in.
        return parts + [Part(gaps_in(factor), 1, 1, Role.MASK) for factor in unread.values()]

    # Saving

    def to_state(self) -> dict[str, Any]:
        if self._origin:
            whole, target = self._origin
            return whole.to_state() | {"stage": target}
        shapes = {name: shape_to_state(shape) for name, shape in self.shapes.items()}
        return {
            **self.formula.to_state(),
            "factors": shapes,
            "final": self.is_final,
            "padded": self._padded,
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Design":
        formula = Formula.from_state(state)
        shapes = {name: shape_from_state(saved) for name, saved in state["factors"].items()}
        names_match = not shapes or shapes.keys() == formula.factors.keys()
        if not (names_match and all(map(is_sound, shapes.values()))):
            raise ValueError("the levels of its formula are damaged")
        design = cls(formula, shapes, bool(state["final"]), bool(state["padded"]))
        if "stage" not in state:
            return design
        return design.first_stage(state["stage"]) if state["stage"] else design.structural


def _fits(ours: Shape, theirs: Shape) -> bool:
    return ours == theirs or (isinstance(ours, Levels) and isinstance(theirs, Levels))


def _kind(shape: Shape) -> str:
    return "labels" if isinstance(shape, Levels) else "numbers"


def _unknown_level(name: str, level: Key, levels: Sequence[Key], remedy: str) -> ValueError:
    return ValueError(
        f"`{name}` has the value {str(level)!r}, which is not one of the model's levels: "
        f"{listed([*map(str, levels)])}. Leave out such rows, or {remedy}."
    )
