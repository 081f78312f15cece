"""Iterative refinement: sum a fit's residuals times each term again, in two words, at O(np)."""

from collections.abc import Callable

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import (
    keep_loops_rolled,
    ldexp,
    load_register,
    minimum,
    multiply_add,
    store,
    total,
    zero_register,
)
from ..._jit.target import LANES
from ..._jit.tracing import Floats
from ..._jit.twofold import Twofold, Twofolds, add_loosely, exact_sum, lane_total
from ..memory import NO_FLOATS, Array
from ..rows.block import Block, new_block
from ..rows.panel import fill, screen
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import READ_COST, fold_segments
from .algebra import copied
from .substitution import add_terms
from .summary import Summary


def refined(summary: Summary, rows: Rows, params: Array) -> Summary:
    """Return the summary of `rows`, with targets whose residuals under `params` are exact."""
    n_terms, params = rows.n_terms, np.ascontiguousarray(params)

    def worker() -> Callable[[tuple[int, int]], list[Array]]:
        block = new_block(n_terms, rows.size, rows.n_rows, 1, NO_FLOATS)

        def sum_span(span: tuple[int, int]) -> list[Array]:
            sums = np.zeros((2, len(params), n_terms + 1))
            for stretch in rows.sources(*span):
                _add_products(Twofolds(*sums), params, block, *stretch)
            return [sums]

        return sum_span

    cost = rows.size * (READ_COST + 16 * len(params))
    words = np.concatenate(fold_segments(worker, list.__iadd__, rows.n_rows, cost))
    summary = copied(summary)
    for target, row in enumerate(params):
        own = np.ascontiguousarray(words[:, target])
        _put_residual(summary, n_terms + target, own, len(own))
        add_terms(summary, n_terms + target, row)
    return summary


@kernel
def _add_products(
    sums: Twofolds, params: Floats, block: Block, source: Source, start: int, stop: int
) -> None:
    """Add, for each target, its weighted residuals times each term, and then times themselves."""
    keep_loops_rolled()
    panel, stride, n_terms, low = block.panel, block.stride, block.n_terms, block.spare
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        fill(block, source, row, count, block.zeros)
        screen(block, source, count)
        for target in range(block.size - n_terms):
            high, terms = panel + (n_terms + target) * stride, params + target * n_terms
            out, squares = sums + target * (n_terms + 1), zero_register()
            for i in range(0, count, LANES):
                rest = exact_sum(load_register(high + i), zero_register() - terms[0])
                for k in range(1, n_terms):
                    rest = add_loosely(rest, load_register(panel + k * stride + i), -terms[k])
                rest, root = exact_sum(rest.hi, rest.lo), load_register(panel + i)
                if source.weighted and not source.rooted:
                    weighted = rest * load_register(block.weights + i)
                else:
                    weighted = rest * root * root
                squares = multiply_add(weighted.hi, rest.hi, squares)
                store(high + i, weighted.hi)
                store(low + i, weighted.lo)
            out[n_terms] += total(squares)
            for k in range(n_terms):
                products = Twofold(zero_register(), zero_register())
                for i in range(0, count, LANES):
                    term = load_register(panel + k * stride + i) if k else zero_register() + 1.0
                    products = add_loosely(products, load_register(high + i), term)
                    products = Twofold(
                        products.hi, multiply_add(load_register(low + i), term, products.lo)
                    )
                out[k] += lane_total(products)


@kernel
def _put_residual(summary: Summary, column: int, words: Floats, n_words: int) -> None:
    """Overwrite a target with a residual. Its sums are the totals of `n_words` rows of `words`."""
    keep_loops_rolled()
    n_terms, power, level = summary.n_terms, summary.exponent, Twofold(0.0, 0.0)
    for k in range(n_terms + 1):
        product = Twofold(0.0, 0.0)
        for i in range(n_words):
            product += words[i * (n_terms + 1) + k]
        shift = -power[column] - power[k if k < n_terms else column]
        product = Twofold(ldexp(product.hi, shift), ldexp(product.lo, shift))
        if k == 0:
            level, summary.mean[column] = product, product / summary.squares[0]
        elif k < n_terms:
            summary.scatter[column][k] = product - level * summary.mean[k]
        else:
            summary.squares[column] = product - level * summary.mean[column]
