"""What a lasso or an elastic net has learned, and the options that all four of them share."""

import dataclasses
import numbers
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from ..._engine.driver import regress
from ..._engine.memory import Array
from ..._engine.penalties.elastic_net import Net, SummarySolver
from ..._engine.penalties.estimate import Estimate, Goal, from_summary
from ..._engine.penalties.working_set import ByColumns, WorkingSet, prefers_columns
from ..._engine.rows.block import N_ROWS
from ..._engine.threads import each, one_thread
from ..._inputs.amounts import check_amount, check_flag
from ..._results.state import State
from .learned import TOLERANCE, WIDEST_STREAM, Learned

# One fit reads columns unless X stores so many values for each cell of its Gram matrix.
_TALL = 8


class NetGoal(NamedTuple):
    """Stands in for a `Goal`."""

    alpha: float
    net: Net

    @property
    def plain(self) -> Goal:
        return Goal(self.net.intercept, positive=self.net.positive)

    @property
    def intercept(self) -> bool:
        return self.net.intercept

    @property
    def penalties(self) -> tuple[float]:
        return (self.alpha,)


@dataclasses.dataclass(slots=True, eq=False)
class NetLearned(Learned):
    """Also has, once solved, each target's duality gap and rounds."""

    goal: Any  # a NetGoal
    gaps: Array | None = None
    n_rounds: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, sample: Any, goal: NetGoal, start: Array | None = None) -> "NetLearned":
        """Fit a `Sample`, from a row of coefficients for each target if there is a `start`."""
        rows = sample.rows
        if rows is None or not goal.alpha:
            arguments = sample.X, sample.y, sample.weights
            plain = Learned.from_rows(*arguments, goal.plain, TOLERANCE, None)
            learned = cls(plain.summary, plain.schema, goal, plain.estimate, plain.table)
        elif prefers_columns(rows, _TALL):
            data = ByColumns(rows, goal.intercept)
            learned = cls.of_columns(data, sample.schema, goal, start)
            learned.table = data.table() if sample.schema.n_cols <= WIDEST_STREAM else None
        else:  # Sums that keep ten digits of a fit on all the columns keep those of any subset.
            regression = regress(rows, goal.intercept)
            learned = cls(regression.original or regression.summary, sample.schema, goal)
        learned.solved(start)
        return learned

    @classmethod
    def of_columns(
        cls, data: ByColumns, schema: Any, goal: NetGoal, start: Array | None = None
    ) -> "NetLearned":
        learned = cls(None, schema, goal)
        learned._solve_targets(WorkingSet, data, start)
        return learned

    def solved(self, start: Array | None = None) -> Estimate:
        summary = self.summary
        if self.estimate is None and summary and summary.tally[N_ROWS]:
            if self.goal.alpha:
                self._solve_targets(SummarySolver, summary, start)
            else:
                self.estimate = from_summary(summary, self.goal.plain)
        return Learned.solved(self)

    def _solve_targets(self, solver: Callable[..., Any], data: Any, start: Array | None) -> None:
        n_targets, alphas = self.schema.n_targets, np.array([self.goal.alpha])
        fits = start is not None and start.shape == (n_targets, self.schema.n_cols)
        starts: Any = start if fits else [None] * n_targets  # which costs only time
        paths = in_parallel(
            lambda t: solver(data, self.goal.net, t, starts[t]).path(alphas), range(n_targets)
        )
        params, self.gaps, n_rounds = map(np.concatenate, zip(*paths, strict=True))
        self.n_rounds = counted_rounds(n_rounds, self.goal.net)
        self.estimate = Estimate(params, None)

    def attributes(self) -> dict[str, Any]:
        """Return `dual_gap_` and `n_iter_`."""
        if self.gaps is None or self.n_rounds is None:  # as for plain least squares
            gaps, n_rounds = np.zeros(self.schema.n_targets), [1] * self.schema.n_targets
        else:
            gaps, n_rounds = self.gaps, self.n_rounds.tolist()
        targets = slice(None) if len(gaps) > 1 else 0
        return {"dual_gap_": gaps.astype(self.dtype)[targets], "n_iter_": n_rounds[targets]}

    def to_state(self) -> State:
        plain = Learned(self.summary, self.schema, self.goal.plain, self.estimate)
        options = {"alpha": self.goal.alpha, "net": self.goal.net._asdict()}
        return plain.to_state() | options | {"gaps": self.gaps, "n_rounds": self.n_rounds}

    @classmethod
    def from_state(cls, state: State) -> "NetLearned":
        plain, goal = Learned.from_state(state), NetGoal(state["alpha"], Net(**state["net"]))
        solved = {"gaps": state["gaps"], "n_rounds": state["n_rounds"]}
        return cls(plain.summary, plain.schema, goal, plain.estimate, **solved)


def in_parallel(work: Callable[[Any], Any], tasks: Any) -> list[Any]:
    """Return what `work` gives for each task. Several take a thread each."""
    if len(tasks) == 1:
        return [work(tasks[0])]
    results = [None] * len(tasks)

    def run(place: int) -> None:
        with one_thread():
            results[place] = work(tasks[place])

    each(run, range(len(tasks)))
    return results


def counted_rounds(n_rounds: NDArray[np.int64], net: Net) -> NDArray[np.int64]:
    """Warn if the solver gave up anywhere, and return the rounds that it took."""
    if n_rounds.min() < 0:
        warnings.warn(
            "Objective did not converge. You might want to increase the number of iterations "
            f"(`max_iter` is {net.most_rounds}), scale the features or raise `alpha`.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return np.where(n_rounds < 0, net.most_rounds, n_rounds)


def read_net(
    intercept: Any, l1_ratio: Any, positive: Any, max_iter: Any, tol: Any, selection: Any
) -> Net:
    """Check scikit-learn's options, and return what they ask for."""
    if not (isinstance(l1_ratio, numbers.Real) and 0 <= float(l1_ratio) <= 1):
        raise ValueError(f"`l1_ratio` must be a number from 0 to 1; got {l1_ratio!r}.")
    if not (isinstance(max_iter, int | np.integer) and max_iter > 0):
        raise ValueError(f"`max_iter` must be a whole number, 1 or more; got {max_iter!r}.")
    if selection not in ("cyclic", "random"):
        raise ValueError(f"`selection` must be 'cyclic' or 'random'; got {selection!r}.")
    return Net(
        check_flag("fit_intercept", intercept),
        float(l1_ratio),
        check_flag("positive", positive),
        min(int(max_iter), 2**62),
        0.0 if tol is None else check_amount("tol", tol),
    )
