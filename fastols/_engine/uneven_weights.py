"""Keep a feature that only light rows have from being taken for noise.

Such a column is tiny in a weighted summary, though its values are not. So the rows are consulted
while they are at hand, and the summary remembers the answer.
"""

import numpy as np

from .moments.algebra import note_large
from .moments.summary import Summary
from .moments.tiny import noise_ceiling
from .rows.parts import Rows

_LIGHT = 1e-4  # of the largest weight; heavier rows cannot hide a feature


def spare_light_features(summary: Summary, rows: Rows) -> None:
    """Mark the features that are too large to be noise, with the weights of `rows` or without."""
    if not note_large(summary):
        return
    weights = rows.weights()
    weights = weights[weights > 0]
    if not len(weights) or weights.min() >= _LIGHT * weights.max():
        return
    squares, count = np.zeros(rows.size), 0
    for _, batch in rows.batches():
        used = batch[(batch[:, 0] > 0) & ~np.isnan(batch).any(axis=1)]
        squares, count = squares + np.einsum("ij,ij->j", used, used), count + len(used)
    for j in range(1, rows.n_terms):
        if squares[j] > count * noise_ceiling(summary.eps[j], 1e300):
            summary.was_large[j] = 1.0
