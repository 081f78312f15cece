"""How much worse a measure may get before it counts."""

SLOWDOWN = 1.15  # which the gate refuses, and the dashboard must show
AGREEMENT = 1.07  # of two runs of one commit
FLAGGED = 1.08  # on the dashboard: just past that noise, so that little of it can hide a slowdown

# A change to the order of sums moves an error severalfold. Below the floor, nothing counts.
GROWTH_AND_FLOOR = {"track_error": (10, 1e-14), "track_memory": (1.5, 1e6)}


def growth(measure, before, after):
    """Return how an error or a peak of memory is worse, if it is."""
    factor, floor = GROWTH_AND_FLOOR[measure]
    if after <= max(factor * before, floor):
        return None
    return f"grew from {before:.3g} to {after:.3g}"
