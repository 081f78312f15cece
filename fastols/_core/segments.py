"""Cut rows into segments. The cuts depend on the shape alone, never on the threads."""

import itertools

from .._kernels.target import PANEL_ROWS

# Costs are in multiply-adds, of which a core does about 20,000 in a microsecond.
SHORTEST = 2_000_000  # less is not worth handing to another thread
ALONE = 3 * SHORTEST  # less is done before a second thread could pay for itself
LONGEST = 2_000_000_000  # more would keep Ctrl-C waiting
READ_COST = 12  # of moving one value from memory into a panel

_BALANCED = 64  # segments enough for many threads to finish together


def segments(n_rows: int, row_cost: int, fewest_rows: int = PANEL_ROWS) -> list[tuple[int, int]]:
    """Return the (start, stop) of segments of whole panels and about equal length."""
    cost = min(max(n_rows * row_cost // _BALANCED, SHORTEST), LONGEST)
    count = max(n_rows // max(cost // row_cost, fewest_rows), 1)
    if count > 2:
        count += count % 2
    n_panels = -(-n_rows // PANEL_ROWS)
    edges = sorted({min(n_panels * i // count * PANEL_ROWS, n_rows) for i in range(count + 1)})
    return list(itertools.pairwise(edges))
