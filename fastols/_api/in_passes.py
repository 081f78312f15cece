"""`fit` for rows that are lazy, or that have effects to absorb."""

from .._engine.rows.faults import no_usable_rows
from .._engine.rows.parts import Labels
from .._inputs.arrays import is_dask
from .._inputs.clusters import read_factors, read_problem
from .._inputs.keys import are_lazy, names_of
from .._inputs.table import Data
from .._results.one_fit import Fit
from .._results.robust import Passes, at_hand
from .absorbing import Absorption
from .finishing import Settings, finish


def fit_in_passes(
    X: Data,
    y: Data,
    weights: Data,
    cluster: Data,
    absorb: Data,
    drop: bool,
    labels: Labels,
    intercept: bool,
    settings: Settings,
) -> Fit:
    passes: Passes
    if is_dask(X, y, weights) or are_lazy(cluster) or are_lazy(absorb):
        from .dask import Partitioned

        problem = Partitioned(X, y, weights, cluster, drop, labels, absorb)
        passes, given, n_ways = problem.passes, problem.key_labels, problem.n_ways
        if absorb is None:
            summary, schema = problem.totals(with_sse=True)
            return finish(summary, schema, intercept, settings, passes, names_of(given, "cluster"))
        schema, census = problem.census()
    else:
        rows, schema, ways = read_problem(X, y, weights, cluster, drop, labels)
        if not rows.n_rows:
            raise no_usable_rows(rows)
        rows, factors = read_factors(rows, absorb)
        passes, census, n_ways = at_hand(rows, ways + factors), None, len(ways)
        given = [own.names[0] for own in ways + factors]
    names, key_names = names_of(given[n_ways:], "factor"), names_of(given[:n_ways], "cluster")
    found = Absorption(passes, census, names, settings.frequency, settings.request)
    return finish(found.summary, schema, False, settings, found.passes, key_names, found)
