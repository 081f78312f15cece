"""Evaluate a fitted model on rows: predictions, residuals and their sum of squares."""

from .block import Block
from .jit import kernel, subroutine
from .panel import fill, pack
from .simd import (
    keep_loops_rolled,
    ldexp,
    load,
    minimum,
    multiply_add,
    splat,
    sqrt,
    store,
    total,
)
from .solution import Solution
from .source import Source
from .summary import Summary
from .target import LINE
from .tracing import Floats


@kernel
def centred_model(shift: Floats, terms: Floats, solution: Solution, summary: Summary) -> None:
    """Write a solution as `evaluate` takes it, with the rounded means for shifts."""
    keep_loops_rolled()
    n_terms = summary.n_terms
    for j in range(summary.size):
        shift[j] = ldexp(summary.mean.hi[j], summary.exponent[j] - summary.exponent[0])
    for j in range(n_terms, summary.size):
        row, start = solution.rows[j].hi, (j - n_terms) * n_terms
        level = summary.mean.lo[j] - solution.mean_residual[j]
        for k in range(1, n_terms):
            level += row[k] * summary.mean.lo[k]
            terms[start + k] = solution.params[start + k]
        terms[start] = ldexp(level, summary.exponent[j] - summary.exponent[0])


@subroutine
def combine(out: Floats, block: Block, terms: Floats, target: int, count: int) -> None:
    """Write the panel's terms times `terms`, or what that leaves of `target` if it is a column."""
    keep_loops_rolled()
    panel, stride = block.panel, block.stride
    for i in range(0, count, 2 * LINE):
        # Two lines at once hide the latency. The second may be padding, which is harmless.
        first = second = splat(0.0)
        for j in range(block.n_terms - 1, -1, -1):
            at = panel + j * stride + i
            first = multiply_add(load(at), terms[j], first)
            second = multiply_add(load(at + LINE), terms[j], second)
        if target < block.size:
            at = panel + target * stride + i
            first, second = load(at) - first, load(at + LINE) - second
        store(out + i, first)
        store(out + i + LINE, second)


@kernel
def evaluate(
    out: Floats,
    n_targets: int,
    block: Block,
    source: Source,
    shift: Floats,
    terms: Floats,
    start: int,
    stop: int,
) -> bool:
    """Write rows `start` to `stop` of `out`, and return whether all of them are finite.

    `terms` has a row for each target, which multiplies ``[1, X - shift]``. The result is the
    residuals of ``y - shift`` if the source has targets, and otherwise the predictions.
    """
    line, zero = block.spare, splat(0.0)
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        fill(block, source, row, count, shift)
        for target in range(n_targets):
            combine(line, block, terms + target * block.n_terms, block.n_terms + target, count)
            for i in range(0, count, LINE):
                zero = multiply_add(load(line + i), 0.0, zero)
            to = out + row * n_targets + target
            level = shift[block.n_terms + target] if block.size == block.n_terms else 0.0
            for i in range(count):
                to[i * n_targets] = line[i] + level
    return total(zero) == 0.0


@kernel
def add_residual_squares(
    sums: Floats, block: Block, source: Source, shift: Floats, terms: Floats, start: int, stop: int
) -> None:
    """Add each target's weighted squared residuals, as in `evaluate`, to `sums`."""
    keep_loops_rolled()
    line = block.spare
    for row in range(start, stop, block.capacity):
        count = minimum(block.capacity, stop - row)
        pack(block, source, row, count, shift)
        for target in range(block.size - block.n_terms):
            combine(line, block, terms + target * block.n_terms, block.n_terms + target, count)
            squares = splat(0.0)
            for i in range(0, count, LINE):
                squares = multiply_add(load(line + i), load(line + i), squares)
            sums[target] += total(squares)


@kernel
def write_whiteners(plain: Floats, centred: Floats, solution: Solution, summary: Summary) -> None:
    """Write a row for each kept term, of a lower triangular root of the inverse Gram matrix.

    The first multiplies ``[1, X]``, and the second ``[1, X - shift]``. Both start as zeros.
    """
    keep_loops_rolled()
    start = 0
    for j in range(summary.n_terms):
        if solution.pivot.hi[j] > 0.0:
            row, unit = solution.rows[j].hi, 1.0 / sqrt(solution.pivot.hi[j])
            level = solution.mean_residual[j] - summary.mean.lo[j] if j else 1.0
            for k in range(j):
                plain[start + k] = centred[start + k] = row[k] * unit
                level -= row[k] * summary.mean.lo[k]
            plain[start + j] = centred[start + j] = unit
            centred[start] = level * unit
            start += summary.n_terms
