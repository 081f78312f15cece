"""Allocates the kernels' memory."""

import functools

import numpy as np
from numpy.typing import NDArray

from .._kernels.block import Block
from .._kernels.cholesky import Work
from .._kernels.solution import Solution
from .._kernels.source import address
from .._kernels.summary import Summary
from .._kernels.target import LINE, PANEL_ROWS
from .threads import each

Array = NDArray[np.float64]

NO_GRAM = np.empty(0)  # for a block that only reads rows
NO_INTEGERS = np.empty(0, np.int64)

_TOUCHED = 1 << 18  # floats in a huge page

_remembered = functools.lru_cache(maxsize=256)
_summary_floats = _remembered(Summary.floats_needed)
_solution_floats = _remembered(Solution.floats_needed)
_block_floats = _remembered(Block.floats_needed)
_work_floats = _remembered(lambda n_cols, n_targets: Work(None, n_cols, n_targets).floats_needed)


def aligned_zeros(count: int) -> Array:
    """Return zeros that start on a cache line, unless they are too few for that to pay."""
    if count < 2048:
        return np.zeros(count)
    spacious = np.zeros(count + LINE)
    return spacious[-address(spacious) // 8 % LINE :]


def touch(zeros: Array) -> None:
    """Have all threads fault in the pages of a large new buffer, before one meets them alone."""
    if len(zeros) > 4 * _TOUCHED:
        each(
            lambda start: zeros[start : start + _TOUCHED : 256].fill(0.0),
            range(0, len(zeros), _TOUCHED),
        )


def new_summary(n_terms: int, size: int) -> Summary:
    return Summary(np.zeros(_summary_floats(n_terms, size)), n_terms, size)


def new_solution(n_terms: int, size: int) -> Solution:
    return Solution(np.zeros(_solution_floats(n_terms, size)), n_terms, size)


def new_work(n_terms: int, size: int) -> Work:
    return Work(
        aligned_zeros(_work_floats(n_terms - 1, size - n_terms)), n_terms - 1, size - n_terms
    )


def new_block(
    n_terms: int, size: int, n_rows: int, words: int = 1, gram: Array | None = None
) -> Block:
    """Return working memory for `n_rows` rows, with a Gram matrix of its own unless given one."""
    capacity = PANEL_ROWS if n_rows >= PANEL_ROWS else (n_rows + LINE - 1) & -LINE
    data_floats, gram_floats = _block_floats(n_terms, size, capacity, words)
    gram = np.zeros(gram_floats) if gram is None else gram
    return Block(aligned_zeros(data_floats), gram, n_terms, size, capacity, words)


def new_grams(block: Block, count: int) -> Array:
    """Return a stack of Gram matrices for a block of the fast tier."""
    return np.zeros((count, *_gram_shape(block.n_terms, block.size)))


@_remembered
def _gram_shape(n_terms: int, size: int) -> tuple[int, int]:
    shape = Block(None, None, n_terms, size, 0, 1)
    return shape.gram_size // shape.gram_stride, shape.gram_stride
