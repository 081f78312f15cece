"""Predictions and residuals from a table of many fits."""

import math

import numpy as np

from ..._jit.decorator import kernel
from ..._jit.simd import keep_loops_rolled, minimum, multiply_add
from ..._jit.tracing import Floats, Integers, record
from ..._jit.twofold import Twofold, Twofolds, add_loosely
from ..memory import NO_FLOATS, Array
from ..moments.precise_tier import read_rows
from ..rows.block import Block, new_block
from ..rows.codes import Codes
from ..rows.parts import Rows
from ..rows.source import Source
from ..segments import READ_COST, spread
from .outcomes import CORRECTION, Results


@record
class Choice:
    """Each row takes `width` fits, `step` apart, from its entry in `fits`, unless that is -1."""

    fits: Integers
    width: int
    step: int


@kernel
def predict_each(
    out: Floats,
    results: Results,
    choice: Choice,
    subtracts: bool,
    block: Block,
    source: Source,
    start: int,
    stop: int,
) -> None:
    """Write predictions, or what they leave of the rows' targets or, if it `subtracts`, of `out`.

    The sums are in two words, so that large offsets do not cancel.
    """
    keep_loops_rolled()
    n_terms, stride, width = results.n_terms, results.stride, choice.width
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        read_rows(block, source, row, count)
        for i in range(count):
            cells, to = Twofolds(block.panel, block.low_panel) + i, out + (row + i) * width
            for place in range(width):
                if choice.fits[row + i] < 0:
                    to[place] = math.nan
                    continue
                params = results.table + choice.fits[row + i] + place * choice.step
                total, rest = Twofold(params[0], 0.0), params[(2 * n_terms + CORRECTION) * stride]
                for k in range(1, n_terms):
                    x, coef = cells[k * block.stride], params[k * stride]
                    total, rest = add_loosely(total, x.hi, coef), multiply_add(x.lo, coef, rest)
                total = Twofold(total.hi, total.lo + rest)
                if block.size > n_terms:
                    total = cells[(n_terms + place) * block.stride] - total
                elif subtracts:
                    total = -total + to[place]
                to[place] = total.hi + total.lo


def predict(
    results: Results, rows: Rows, fits: Codes, width: int, step: int, observed: Array | None = None
) -> Array:
    """Return a row of predictions for each row, as in `Choice`.

    They are residuals if the rows have targets, or if those are `observed`, which is overwritten.
    """
    out = np.empty((rows.n_rows, width)) if observed is None else observed
    choice = Choice(fits, width, step)

    def write(start: int, stop: int) -> None:
        block = new_block(rows.n_terms, rows.size, max(stop - start, 1), 2, NO_FLOATS)
        for stretch in rows.sources(start, stop):
            predict_each(out, results, choice, observed is not None, block, *stretch)

    spread(write, rows.n_rows, 3 * READ_COST * rows.size * width)
    return out
