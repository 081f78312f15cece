"""The peer board as the dashboard's front page takes it: a few rows, or all, as plain values."""

import importlib
import pkgutil
from pathlib import Path

from asv_benchmarks.board import machine
from asv_benchmarks.board.timing import race

# The commonest jobs, with the rows on which fastols is weakest. Each takes a few seconds.
QUICK = {
    "workloads": [
        "fit, 100 x 5",
        "LinearRegression.fit, 100 x 5",
        "fit, 300 x 60",
        "fit, 10,000,000 x 1",
        "fit, 1,000,000 x 20",
        "fit, 1,000,000 x 20, float32",
        "fit, 200,000 x 100",
        "Moments.update, a batch of 100 x 20",
        "new process, empty cache, 1,000 x 5",
    ],
    "odd": ["fit of 50 targets, 300 x 7", "lstsq, 20 x 200", "lstsq, 500 x 500"],
    "targets": ["HC3 errors, 60 x 4, 20,000 targets"],
    "drop_ins": ["HC1 errors, 1,000,000 x 20"],
    "many": [
        "fit_groups, 2,000,000 x 5 in 10,000 groups",
        "fit_rolling, 1,000,000 x 1, window 250",
    ],
}


def race_all(whole):
    """Race the rows whose peers are installed, and say what was left out."""
    limits, rows, missing, failed = machine.measure_limits(), [], set(), []
    files = pkgutil.iter_modules([str(Path(__file__).parent)])
    for part in [file.name for file in files] if whole else QUICK:
        try:
            module = importlib.import_module(f".{part}", __package__)
            workloads = list(module.board()) if hasattr(module, "board") else []
        except ModuleNotFoundError as error:
            missing.add(error.name.partition(".")[0])
            continue
        by_name = {workload.name: workload for workload in workloads}
        for name in by_name if whole else QUICK[part]:
            print(f"  {name}", flush=True)
            try:
                rows.append(_row(by_name[name], limits, rounds=3 if whole else 2))
            except Exception as error:
                failed.append(f"{name} ({type(error).__name__})")
    return {
        "software": machine.software(),
        "limits": limits._asdict(),
        "rows": rows,
        "missing": sorted(missing),
        "failed": failed,
    }


def _row(workload, limits, rounds):
    problem = workload.problem()
    ours, others = race(workload, problem, rounds)
    floor = limits.floor(problem.X, problem.y) if workload.at_limit else None
    return {
        "name": workload.name,
        "ours": vars(ours),
        "peer": vars(others[0]) if others else None,
        "share": floor and floor / ours.seconds,
    }
