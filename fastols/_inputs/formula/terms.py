"""Which blocks of columns a formula's terms give, so that none repeats what others span."""

import itertools
from collections.abc import Collection, Iterator, Sequence

from .parse import Formula, Term

# Factors to multiply, each with whether it is whole. A category that is not loses a column.
Plan = dict[str, bool]


_MOST_CROSSED = 10  # categories in a term: one more, of two levels each, would give 2,048 columns
_MOST_PIECES = 200_000


def check_size(terms: Sequence[Term], categories: Collection[str]) -> None:
    """Refuse terms that would take too long to plan, before their columns can be counted."""
    counts = [sum(name in categories for name in term) for term in terms]
    if max(counts, default=0) > _MOST_CROSSED or sum(2**count for count in counts) > _MOST_PIECES:
        raise ValueError(
            f"The formula crosses too many categories. A term may have {_MOST_CROSSED}, so join "
            "some into one column."
        )


def reduced_plans(terms: Sequence[Term], categories: Collection[str]) -> list[Plan]:
    """Return blocks that span the terms, along with the ones, and in which no category is whole."""
    pieces = {frozenset(piece): piece for term in terms for piece in _pieces(term, categories)}
    return [{name: name not in categories for name in piece} for piece in pieces.values() if piece]


def final_plans(formula: Formula, categories: Collection[str]) -> dict[Term, list[Plan]]:
    """Return the blocks of each exogenous term, then each endogenous one, then each instrument."""
    categories = [name for name in categories if not formula.factors[name].is_whole]
    spanned: set[frozenset[str]] = set()
    plans = _patsy_plans(formula.exogenous, categories, spanned)
    for term in formula.endogenous + formula.instruments:
        if frozenset(term) in spanned:
            raise ValueError(
                f"`{formula.name_of(term)}` comes after the bar, but the terms before it already "
                "span it. Those count as exogenous, so write each term in one place."
            )
    for terms in (formula.endogenous, formula.instruments):
        plans |= _patsy_plans(terms, categories, set(spanned))
    return plans


def _patsy_plans(
    terms: Sequence[Term], categories: Collection[str], spanned: set[frozenset[str]]
) -> dict[Term, list[Plan]]:
    """Return the blocks of each term in patsy's design, in its order, without the intercept.

    Terms with the same numeric factors go together, first those with none. Each supplies the
    pieces that are not yet `spanned`, and adds them to that.
    """
    groups: dict[frozenset[str], list[Term]] = {frozenset(): []}
    for term in terms:
        groups.setdefault(frozenset(term).difference(categories), []).append(term)
    plans: dict[Term, list[Plan]] = {}
    for term in itertools.chain.from_iterable(sorted(group, key=len) for group in groups.values()):
        new = [piece for piece in _pieces(term, categories) if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, new))
        own = [{name: name not in categories for name in piece} for piece in new]
        while _absorb_one(own):
            pass
        if term:
            plans[term] = list(filter(None, own))
    return plans


def _pieces(term: Term, categories: Collection[str]) -> Iterator[Term]:
    """Yield the term with each subset of its categories, from the smallest."""
    own = [name for name in term if name in categories]
    for size in range(len(own) + 1):
        for subset in itertools.combinations(own, size):
            yield tuple(name for name in term if name in subset or name not in own)


def _absorb_one(plans: list[Plan]) -> bool:
    """Fold a block into a later one with one more category, which that makes whole."""
    for (place, short), (_, long) in itertools.combinations(enumerate(plans), 2):
        if len(long) == len(short) + 1 and short.items() <= long.items():
            (extra,) = long.keys() - short.keys()
            long[extra] = True
            del plans[place]
            return True
    return False
