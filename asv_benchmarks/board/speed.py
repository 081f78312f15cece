"""The peer board, and the sweep over widths."""

import importlib
import re

from asv_benchmarks.board import docs, machine, peers, workloads
from asv_benchmarks.board.timing import race

_TITLES = [
    "workload",
    "fastols",
    "fastest peer",
    "its time",
    "ratio",
    "digits",
    "its digits",
    "of limit",
]
_PARTS = ["workloads", "mid_size", "odd", "dependent", "learning", "targets", "drop_ins", "many"]
_PARTS += ["formulas", "panels", "instruments", "tables", "ridge", "lasso", "events"]
_PARTS += ["pipelines", "applied"]

# Each job's title, and a pattern for the names of its workloads. The last to match has the row.
JOBS = {
    "One fit": "",
    "Drop-ins": r"^(LinearRegression|OLS|ols|linregress|polyfit|lstsq)",
    "Errors, tests and tables": r"errors|clusters|contrast|^(Formula and|Influence|Driscoll)",
    "Effects and instruments": r"^absorb|^2SLS|^event study",
    "Penalties and cross-validation": r"^(Ridge|Lasso|ElasticNet)|^fit\b.*ridge",
    "Formulas and files": r"^fit_formula",
    "Groups, windows and pipelines": r"^fit_(groups|rolling|batch)|^Polars|\(by=\)",
    "Streams and Dask": r"Moments|partial_fit|Dask cluster",
    "A source install's start": r"^new process",
}
_SWEEP_CELLS = 20_000_000


def job_of(name):
    return [title for title, pattern in JOBS.items() if re.search(pattern, name)][-1]


def _duration(seconds):
    unit, size = (
        ("s", 1) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 0.9995e-3 else ("µs", 1e-6)
    )
    return f"{seconds / size:.3g} {unit}"


def _rows(chosen, limits, **options):
    """Print and yield each workload's line of the table, with its fastest peer and the ratio."""
    print(docs.table_head(_TITLES))
    for workload in chosen:
        problem = workload.problem()
        ours, others = race(workload, problem, **options)
        peer, ratio, versus = None, None, ["none here", "", "", f"{ours.digits:.1f}", ""]
        if others:
            peer, ratio = others[0].name, others[0].seconds / ours.seconds
            shown = f"{ratio:.3g}×" if ratio >= 1 else f"**{ratio:.2f}× (slower)**"
            versus = [
                peer,
                _duration(others[0].seconds),
                shown,
                f"{ours.digits:.1f}",
                f"{others[0].digits:.1f}",
            ]
        share = (
            f"{limits.floor(problem.X, problem.y) / ours.seconds:.0%}" if workload.at_limit else ""
        )
        line = docs.table_line([workload.name, _duration(ours.seconds), *versus, share])
        print(line, flush=True)
        yield line, (workload.name, peer, ratio)


def run(only, write):
    if only and write:
        raise SystemExit("The docs take only the whole board, so --write cannot go with --only.")
    limits = machine.measure_limits()
    heading = (
        f"Machine: {machine.hardware()}. Its measured limits are "
        f"{limits.bytes_per_second / 1e9:.0f} GB/s from memory and "
        f"{limits.flops_per_second / 1e9:.0f} GFLOP/s.\n\nVersions: "
        f"{machine.software()}.\n"
    )
    print(heading)
    parts = (importlib.import_module(f"{__package__}.{name}") for name in _PARTS)
    board = (workload for part in parts for workload in part.board())
    rows = list(_rows((w for w in board if re.search(only or "", w.name)), limits))
    if write:
        _write(heading, rows)


def _write(heading, rows):
    """Put the losses first, and then a table for each job."""
    losses = [line for line, (*_, ratio) in rows if ratio and ratio < 1]
    tables = {"Where fastols is slower": losses} | {job: [] for job in JOBS}
    ratios = {job: [] for job in JOBS}
    for line, (name, _, ratio) in rows:
        tables[job_of(name)] += [line] * (line not in losses)
        ratios[job_of(name)] += [ratio] * bool(ratio)
    head = docs.table_head(_TITLES)
    filled = ((title, "\n".join(lines)) for title, lines in tables.items() if lines)
    sections = (f"### {title}\n\n{head}\n{lines}" for title, lines in filled)
    docs.replace_section("performance.md", "board", "\n\n".join([heading.rstrip(), *sections]))
    docs.draw_board(ratios, f"Each dot is a workload, on {machine.hardware()}")


def sweep(write):
    widths = range(1, 41)
    quickest = peers.ONEDAL | peers.POLARS_DS | {"NumPy, raw sums": peers.numpy_raw_sums}
    chosen = (
        workloads.dense(_SWEEP_CELLS // (width + 1) // 2 * 2, width, rivals=quickest)
        for width in widths
    )
    ratios = [ratio for _, (_, _, ratio) in _rows(chosen, machine.measure_limits(), rounds=2)]
    if write:
        docs.draw_sweep(widths, ratios, f"fit on {_SWEEP_CELLS:,} values, {machine.hardware()}")
