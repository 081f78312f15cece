"""Make summaries from other summaries. Only `merge_into` changes one."""

from collections.abc import Iterable

import numpy as np

from .._kernels.summary import MERGE_SCRATCH, N_MISSING, N_ROWS, Summary, decay, merge, select
from .buffers import new_summary

_FORGOTTEN = 1e-150  # a count of rows that has decayed to nothing


def merge_into(total: Summary, other: Summary) -> None:
    """Add the rows of `other` to `total`."""
    merge(total, other, np.empty(MERGE_SCRATCH * total.size))


def _copied(summary: Summary) -> Summary:
    return Summary(summary.data.copy(), summary.n_terms, summary.size)


def merged(first: Summary, second: Summary) -> Summary:
    total = _copied(first)
    merge_into(total, second)
    return total


def decayed(summary: Summary, factor: float) -> Summary:
    if factor * summary.tally[N_ROWS] < _FORGOTTEN:
        faded = new_summary(summary.n_terms, summary.size)
        faded.tally[N_MISSING] = summary.tally[N_MISSING]
    else:
        faded = _copied(summary)
        decay(faded, factor, np.empty(summary.size))
    return faded


def selected(summary: Summary, features: Iterable[int], targets: Iterable[int]) -> Summary:
    """Return the summary of some of the features and targets, in the given order."""
    terms = [0, *features]
    columns = np.array([*terms, *targets], np.int64)
    part = new_summary(len(terms), len(columns))
    select(part, summary, columns)
    return part
