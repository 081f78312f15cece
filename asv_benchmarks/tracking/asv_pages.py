"""Hand the records to ``asv publish``, in the formats that asv documents."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import json5

from asv_benchmarks.tracking import git, history, suite

_DESCRIPTION = ("name", "code", "params", "param_names", "type", "unit")


def write(site, records, lineage, address):
    """Write asv's pages to `site`, for each machine's list of records."""
    benchmarks, times = {}, {commit.hash: commit.time for commit in lineage}
    for name, case in suite.cases().items():
        benchmarks.setdefault(case.benchmark.name, {})[name] = case
    with tempfile.TemporaryDirectory() as scratch:
        folder, shown = Path(scratch, "results"), set()
        for machine, own in records.items():
            slug = history.slug(machine)
            _write(folder / slug / "machine.json", {"version": 1, "machine": slug})
            for record in own:
                results = _results(benchmarks, history.current(record))
                shown.update(results)
                commit = record["commit"]
                _write(folder / slug / f"{commit}.json", _run(slug, commit, times[commit], results))
        described = {
            name: _describe(next(iter(benchmarks[name].values()))) for name in sorted(shown)
        }
        _write(folder / "benchmarks.json", described | {"version": 2})
        _write(config := Path(scratch, "asv.conf.json"), _config(folder, site, address))
        command = [sys.executable, "-m", "asv", "publish", "--no-pull", "--config", config]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise SystemExit(f"`asv publish` failed:\n{done.stdout}{done.stderr}")


def _config(results, site, address):
    return json5.loads((suite.HOME / "asv.conf.json").read_text("utf-8")) | {
        "repo": str(git.ROOT),
        "branches": [git.git("rev-parse", "--abbrev-ref", "HEAD")],
        "results_dir": str(results),
        "html_dir": str(site),
        "project_url": address or "../index.html",
        "show_commit_url": f"{address}/commit/" if address else "#",
    }


def _describe(case):
    return {key: getattr(case.benchmark, key) for key in _DESCRIPTION} | {"version": case.version}


def _results(benchmarks, results):
    rows = {}
    for benchmark, cases in benchmarks.items():
        if cases.keys() & results.keys():
            first = next(iter(cases.values()))
            values = [results.get(name) for name in sorted(cases, key=lambda n: cases[n].place)]
            numbers = [value if isinstance(value, float) else None for value in values]
            rows[benchmark] = [numbers, first.benchmark.params, first.version]
    return rows


def _run(machine, commit, time, results):
    return {
        "version": 2,
        "commit_hash": commit,
        "date": 1000 * time,
        "env_name": "existing",
        "python": "",
        "params": {"machine": machine},
        "requirements": {},
        "result_columns": ["result", "params", "version"],
        "results": results,
    }


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value), "utf-8")
