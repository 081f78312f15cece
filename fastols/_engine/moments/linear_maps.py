"""The summary of linear combinations of the features."""

import numpy as np
from numpy.typing import NDArray

from ..._jit.twofold import Twofolds, subtract_product
from ..rows.block import N_ROWS
from .summary import NO_EXPONENT, RESOLUTION, Summary, Triangle, new_summary


def transformed(summary: Summary, features: NDArray[np.float64]) -> Summary:
    """Return the summary of new features, each a row of weights on the terms ``[1, X]``.

    The arithmetic is in two words, so exact dependence among the new features stays exact.
    """
    n_terms, n_targets = 1 + len(features), summary.size - summary.n_terms
    mix = np.zeros((2, n_terms + n_targets, summary.size))
    high = mix[0]
    high[0, 0], high[1:n_terms, : summary.n_terms] = 1.0, features
    high[n_terms:, summary.n_terms :] = np.eye(n_targets)
    exponent = np.where(high != 0, summary.exponent, NO_EXPONENT).max(axis=1)
    np.ldexp(high, (summary.exponent - exponent[:, None]).astype(np.int32), out=high)
    return combined(summary, mix, n_terms, exponent)


def combined(
    summary: Summary, mix: NDArray[np.float64], n_terms: int, exponent: NDArray[np.float64]
) -> Summary:
    """Return the summary of new columns, which are in units of ``2**exponent``.

    `mix` has two words of a row for each, which weighs ``[1, X, y]`` in the summary's units. A new
    term may involve no target, and a new target only one.
    """
    result = new_summary(n_terms, mix.shape[1])
    result.tally[:] = summary.tally
    if summary.tally[N_ROWS] <= 0:
        return result
    sizes, sources = abs(mix[0]), mix[0] != 0
    result.exponent[:] = exponent
    result.eps[:] = (sources * summary.eps).max(axis=1)
    result.was_large[:] = (sources * summary.was_large).max(axis=1)
    result.slack[:] = (sizes @ np.sqrt(summary.slack)) ** 2

    mean = np.array([summary.mean.hi, summary.mean.lo])
    mean[0, 0] = 1.0
    new_mean = _product(mix, mean[:, :, None])[:, :, 0]
    scatter = _product(mix, _product(mix, _dense_scatter(summary)).swapaxes(1, 2))

    # Where terms cancel, what is left carries the rounding of them all.
    weight, squares = summary.squares.hi[0], np.maximum(summary.squares.hi, 0.0)
    noise = RESOLUTION**0.5 * (sizes[:, 1:] @ np.sqrt(squares[1:]))
    mixed, centred = sources[:, 1:].sum(axis=1) > 1, scatter[0].diagonal()
    uncentred, constant = centred + weight * new_mean[0] ** 2, mixed & (centred <= noise**2)
    zero = constant & (uncentred <= noise**2)
    scatter[:, constant] = scatter[:, :, constant] = result.slack[constant] = 0.0
    new_mean[:, zero], result.exponent[zero], blurred = 0.0, NO_EXPONENT, mixed & ~constant
    result.eps[blurred] += noise[blurred] / np.sqrt(uncentred[blurred]) / 2

    new_mean[:, 0], scatter[:, 0, 0] = 0.0, (weight, summary.squares.lo[0])
    result.mean.hi[:], result.mean.lo[:] = new_mean
    result.squares.hi[:], result.squares.lo[:] = scatter.diagonal(axis1=1, axis2=2)
    result.scatter.entries.hi[:], result.scatter.entries.lo[:] = scatter[:, _packed(result)]
    return result


def plain_gram(summary: Summary) -> NDArray[np.float64]:
    """Return the uncentred products of the features, in the data's own units."""
    mean, exponent = summary.mean.hi, summary.exponent.astype(np.intc)
    gram = _dense_scatter(summary)[0] + summary.squares.hi[0] * np.outer(mean, mean)
    return np.ldexp(gram, exponent[:, None] + exponent)[1 : summary.n_terms, 1 : summary.n_terms]


def _packed(summary: Summary) -> NDArray[np.bool_]:
    """Return which cells of the whole scatter matrix its packed triangle holds."""
    return np.tri(summary.size, k=-1, dtype=bool) & (np.arange(summary.size) < summary.n_terms)


def unpacked(triangle: Triangle, summary: Summary) -> NDArray[np.float64]:
    """Return both words of a triangle of the summary's shape, as square matrices."""
    dense = np.zeros((2, summary.size, summary.size))
    dense[:, _packed(summary)] = triangle.entries.hi, triangle.entries.lo
    return dense


def _dense_scatter(summary: Summary) -> NDArray[np.float64]:
    """Return both words of the scatter matrix, with zero for the ones and between targets."""
    dense, columns = unpacked(summary.scatter, summary), np.arange(1, summary.size)
    dense = dense + dense.swapaxes(1, 2)
    dense[:, columns, columns] = summary.squares.hi[1:], summary.squares.lo[1:]
    return dense


def _product(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return ``left @ right``, where all three have a leading axis of two words."""
    out = np.zeros((2, left.shape[1], right.shape[2]))
    negated = Twofolds(*np.ascontiguousarray(-left))
    words = Twofolds(*np.ascontiguousarray(right))
    subtract_product(Twofolds(*out), negated, words, left.shape[1], left.shape[2], right.shape[2])
    return out
