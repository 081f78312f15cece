"""Results on disk: one file for each machine and commit, so that no two runs share a file.

A record holds its `machine` and `commit`, a [version, result] for each case in `results`, and
the peer `board` if it was raced.
"""

import hashlib
import importlib.util
import json
import re

from asv_benchmarks.tracking import measure, suite
from asv_benchmarks.tracking.worker import Failure, Worker, export


def this_machine():
    from asv_benchmarks.board import machine

    return machine.hardware()


def slug(machine):
    """Return a form of a machine's name that is safe in a path, an address and asv's pages."""
    words = "-".join(re.findall(r"[A-Za-z0-9]+", machine))[:60] or "machine"
    return f"{words}-{hashlib.sha256(machine.encode()).hexdigest()[:6]}"


def path_of(folder, machine, commit):
    return folder / slug(machine) / f"{commit}.json"


def load(folder, lineage):
    """Return each machine's records of the commits in `lineage`, in that order."""
    places, found = {commit.hash: place for place, commit in enumerate(lineage)}, {}
    paths = [path for path in folder.glob("*/*.json") if path.stem in places]
    for path in sorted(paths, key=lambda path: (places[path.stem], path)):
        record = _read(path)
        found.setdefault(record["machine"], []).append(record)
    return found


def current(record):
    """Return the results of the workloads that the suite still has."""
    cases = suite.cases()
    return {
        name: result
        for name, (version, result) in record["results"].items()
        if name in cases and version == cases[name].version
    }


def complete(folder, machine, commit, names, board=None):
    """Measure what a commit's record lacks, and return the record.

    `board` is "quick", "whole", or None to leave the peers out.
    """
    path = path_of(folder, machine, commit.hash)
    blank = {"machine": machine, "commit": commit.hash, "results": {}, "board": None}
    record = _read(path) if path.exists() else blank
    known = current(record)
    print(f"Commit {commit.hash[:8]}", flush=True)
    if due := [name for name in names if isinstance(known.get(name, "absent"), str)]:
        for name, result in measure.measure(export(commit.hash), suite.workloads(due)).items():
            record["results"][name] = [suite.cases()[name].version, result]
        _write(path, record)
    if board and _is_worth_racing(record["board"], board):
        with Worker(export(commit.hash)) as worker:
            raced = worker.attempt(_race, board == "whole")
        if isinstance(raced, Failure):
            raced = {"rows": [], "missing": [], "failed": [f"the board ({raced})"]}
        record["board"] = raced | {"extent": board}
        _write(path, record)
    return record


def _is_worth_racing(board, extent):
    if not board or not board["rows"] or (board["extent"], extent) == ("quick", "whole"):
        return True
    return board["extent"] == extent and any(map(importlib.util.find_spec, board["missing"]))


def _race(whole):
    from asv_benchmarks.board import headline

    return headline.race_all(whole)


def _read(path):
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise SystemExit(f"{path} is damaged. Delete it to measure that commit again.") from None


def _write(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(record, sort_keys=True), "utf-8")
    draft.replace(path)
