"""`Formula`: targets and terms, with their names resolved against some data."""

import ast
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._engine.threads import cached_property
from .columns import Use
from .expressions import Call, Column, Node, Transformed
from .factors import Factor
from .functions import among, equal, unequal
from .indicators import indicator_factors
from .syntax import Effect, Side, split
from .tokens import Written
from .transforms import Learned
from .translate import Translator

Term = tuple[str, ...]  # the names of its factors; none for the intercept

UNNAMED_WEIGHTS = "(weights)"  # which are no one column of the data


@dataclass(frozen=True, eq=False)
class Formula:
    """A formula whose names are resolved, with whatever its transforms have learned."""

    text: str
    dot: tuple[str, ...]  # the columns that "." stands for
    constants: dict[str, Any]  # the caller's variables that it uses
    targets: tuple[Factor, ...]
    factors: dict[str, Factor]
    terms: tuple[Term, ...]  # of every part
    endogenous: tuple[Term, ...]
    instruments: tuple[Term, ...]
    effects: tuple[Effect, ...]
    as_patsy: bool = False  # whether names are patsy's even where they depend on a spelling or type
    learned: dict[str, Learned] = field(default_factory=dict)
    weights: str | None = None  # the column that its rows were weighted by
    kinds: dict[str, str] = field(
        default_factory=dict
    )  # which columns held numbers, times or words
    in_float64: bool = False  # whether expressions first made every column so, as in version 1

    @classmethod
    def parse(
        cls,
        text: str,
        columns: Sequence[str] | None,
        namespace: Mapping[str, Any],
        reserved: Collection[str] = (),
        *,
        trusted: bool = True,
        as_patsy: bool = False,
    ) -> "Formula":
        """Resolve a formula as `Translator` does. "." leaves out the `reserved` columns."""
        if not isinstance(text, str):
            raise TypeError(
                f'`formula` must be a string such as "y ~ x"; got {type(text).__name__}.'
            )
        translator = Translator(columns, namespace, trusted)

        @functools.cache
        def factors_of(written: Written, use: Use) -> list[Factor]:
            code, is_name = written
            # A name with dots that is not a column's asks for an attribute, as in `date.dt.year`.
            owner = code.partition(".")[0]
            if is_name and (columns is None or code in columns or owner not in columns):
                return [Factor(code, translator.column(code, use), use)]
            match syntax := written.syntax():
                case ast.Call(ast.Name("i")) if not callable(namespace.get("i")):
                    if use == "numbers":
                        raise ValueError(f"A target must be numbers, but `{code}` is a category.")
                    return indicator_factors(code, syntax, translator)
            return [Factor.of(code, syntax, use, translator, as_patsy)]

        def resolved(side: Side) -> list[list[Factor]]:
            return [[each for own in term for each in factors_of(own, "either")] for term in side]

        left, right, inside, outside, effects, *_ = split(text, (), as_patsy)
        targets = tuple(factors_of(written, "numbers")[0] for (written,) in left)
        endogenous, instruments = resolved(inside), resolved(outside)
        elsewhere = [*targets, *itertools.chain(*endogenous, *instruments)]
        taken = {*reserved, *_uses(elsewhere, effects)}
        dot = tuple(name for name in columns or () if name not in taken) if "." in text else ()
        if dot and (expanded := split(text, dot, as_patsy).right) != right:
            right = expanded
        else:
            dot = ()
        if columns is not None and not (right or endogenous):
            raise ValueError(f"The formula {text!r} has no terms.")
        terms = resolved(right) + endogenous + instruments
        factors = {each.name: each for term in terms for each in term}
        if clash := next(
            (each for term in terms for each in term if factors[each.name] is not each), None
        ):
            raise ValueError(
                f"`{clash.name}` is both a column and an expression. Rename the column."
            )
        parts = _names(terms), _names(endogenous), _names(instruments), effects
        return cls(text, dot, translator.constants, targets, factors, *parts, as_patsy)

    def to_state(self) -> dict[str, Any]:
        state: dict[str, Any] = {
            "text": self.text,
            "columns": list(self.uses),
            "dot": list(self.dot),
        }
        state |= {"as_patsy": self.as_patsy, "weighted_by": self.weights}
        state |= {"kinds": self.kinds, "in_float64": self.in_float64}
        if any(factor.label for factor in self.factors.values()):
            state["indicators"] = True
        return {**state, "constants": self.constants, "learned": self.learned}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Formula":
        """Undo `to_state`. Whatever the text says, the result can apply only known functions."""
        dot = state["dot"]
        others = [name for name in state["columns"] if name not in dot]
        own = {} if state.get("indicators") else {"i": object}  # any `i(...)` was the caller's
        formula = cls.parse(
            state["text"],
            dot + others,
            own | state["constants"],
            others,
            trusted=False,
            as_patsy=bool(state["as_patsy"]),
        )
        if not isinstance(weights := state["weighted_by"], str | None):
            raise ValueError("its formula is damaged")
        in_float64 = bool(state.get("in_float64"))
        for node in formula.nodes:
            node.in_float64 = in_float64
        learned, kinds = dict(state["learned"]), dict(state.get("kinds", {}))
        return replace(
            formula, learned=learned, weights=weights, kinds=kinds, in_float64=in_float64
        )

    @property
    def nodes(self) -> Iterator[Node]:
        return _nodes([*self.targets, *self.factors.values()])

    def check_kinds(self, kinds: Mapping[str, str]) -> None:
        """Raise if a column has changed between numbers, times and words, which can pass unseen."""
        for name, kind in kinds.items():
            if (known := self.kinds.get(name, kind)) != kind:
                raise ValueError(
                    f"`{name}` holds {kind}, but in the model's other rows it holds {known}. Give "
                    "it one type throughout."
                )

    @property
    def intercept(self) -> bool:
        return () in self.terms

    @property
    def exogenous(self) -> tuple[Term, ...]:
        return self.terms[: len(self.terms) - len(self.endogenous) - len(self.instruments)]

    def name_of(self, term: Term) -> str:
        """Return a term as the formula writes it."""
        return ":".join(name for name in term if not self.factors[name].is_second)

    def stage(self, target: Factor | None) -> "Formula":
        """Return the formula without its instruments, or an endogenous column's first stage."""
        terms = self.exogenous + (self.instruments if target else self.endogenous)
        factors = {name: self.factors[name] for term in terms for name in term}
        stage = replace(self, factors=factors, terms=terms)
        if not target:
            return replace(stage, instruments=())
        return replace(stage, targets=(target,), endogenous=())

    @cached_property
    def uses(self) -> dict[str, set[Use]]:
        """The columns that the formula reads, and what as."""
        return _uses([*self.targets, *self.factors.values()], self.effects)

    @cached_property
    def feature_uses(self) -> dict[str, set[Use]]:
        """Those that a prediction's features are made of."""
        return _uses(list(self.factors.values()))

    @cached_property
    def compared(self) -> dict[str, str]:
        """The columns that are tested for equality, each as "labels" or as "numbers"."""
        calls = (node for node in self.nodes if isinstance(node, Call))
        tests = (call for call in calls if call.function in (equal, unequal, among))
        sides = (side for test in tests for side in test.arguments if isinstance(side, Column))
        return {side.name: "labels" if side.use == "labels" else "numbers" for side in sides}

    @property
    def learners(self) -> list[Transformed]:
        """The transforms that depend on the data."""
        return [
            node for node in self.nodes if isinstance(node, Transformed) and node.transform.learns
        ]

    @property
    def unbatchable(self) -> list[str]:
        """The names of the factors that need whole columns."""
        return [
            factor.name
            for factor in (*self.targets, *self.factors.values())
            if not all(node.batchable for node in factor.expression.walk())
        ]

    def require_batchable(self) -> None:
        if names := self.unbatchable:
            raise ValueError(
                f"`{names[0]}` cannot be computed a batch at a time, since it is not made of known "
                "row-wise functions alone. Add it to the data as a column, or give `fit_formula` "
                "one frame in memory. A spline needs its `knots`, `lower_bound` and `upper_bound`."
            )

    def require_one_part(self) -> None:
        if self.effects or self.endogenous:
            remedy = ", or write `C(...)` before the bar for dummies" if self.effects else ""
            raise ValueError(
                f"{'Absorbed effects' if self.effects else 'Instruments'}, as in {self.text!r}, "
                "are only for one fit of all the rows. Use `fit_formula` or `fastols fit`, without "
                f"groups{remedy}."
            )

    def require_row_wise(self) -> None:
        """Raise unless a row alone settles its values, so that later rows change none."""
        self.require_one_part()
        self.require_batchable()
        if learners := self.learners:
            raise ValueError(
                f"`{learners[0].text}` depends on all the rows, which a Moments never has at once. "
                "Write out its constants, as in `I((x - 10) / 2)` or `poly(x, 2, raw=True)`, or "
                "use `fit_formula`."
            )


def _names(terms: list[list[Factor]]) -> tuple[Term, ...]:
    return tuple(tuple(each.name for each in term) for term in terms)


def _uses(factors: Sequence[Factor], effects: Sequence[Effect] = ()) -> dict[str, set[Use]]:
    uses: dict[str, set[Use]] = {}
    for node in _nodes(factors):
        if isinstance(node, Column):
            uses.setdefault(node.name, set()).add(node.use)
    for effect in effects:
        for name in effect.columns:
            uses.setdefault(name, set()).add("labels")
    return uses


def _nodes(factors: Sequence[Factor]) -> Iterator[Node]:
    return (node for factor in factors for node in factor.expression.walk())
