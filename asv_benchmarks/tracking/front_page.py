"""The dashboard's front page: one file for each machine, with no script and nothing to fetch."""

import datetime
import math
import statistics
import urllib.parse
from pathlib import Path

import jinja2

from asv_benchmarks.tracking import asv_pages, history, limits, suite, trends

SHOWN = 60  # commits in a trend
_WIDTH, _HEIGHT = 160, 36  # of a trend's drawing


def write_site(site, folder, machine, lineage, address):
    """Write every machine's page and asv's. The first page is that of `machine`."""
    records = history.load(folder, lineage)
    asv_pages.write(site / "asv", records, lineage, address)
    pages = {name: f"{history.slug(name)}.html" for name in records} | {machine: "index.html"}
    for name, own in records.items():
        (site / pages[name]).write_text(render(own, lineage, pages, address), "utf-8")


def render(records, lineage, pages, address):
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"duration": _duration, "day": _day, "median": statistics.median}
    commits, machine = {commit.hash: commit for commit in lineage}, records[-1]["machine"]
    results = [history.current(record) for record in records[-SHOWN:]]
    raced = next((record for record in reversed(records) if record["board"]), None)
    ratios = [name for name, case in suite.cases().items() if case.measure == suite.RATIO]
    overall = trends.index(results, ratios)
    families = _families(results, history.slug(machine))
    return environment.get_template("front_page.html").render(
        machine=machine,
        pages=pages,
        address=address,
        commits=[commits[record["commit"]] for record in records[-SHOWN:]],
        levels=overall,
        board=raced and raced["board"],
        raced=raced and commits[raced["commit"]],
        races=_races(raced["board"]["rows"]) if raced else [],
        families=families,
        workloads=[row for family in families for row in family["rows"]],
        flagged=limits.FLAGGED,
    )


def _races(rows):
    """Return the rows that have a peer, the worst first, with bars that grow from a tie."""
    races = [
        row | {"lead": row["peer"]["seconds"] / row["ours"]["seconds"]}
        for row in rows
        if row["peer"]
    ]
    logs = [0, math.log(2), *(math.log(race["lead"]) for race in races)]
    low, scale = min(logs), 100 / (max(logs) - min(logs))
    for race, log in zip(races, logs[2:], strict=True):
        race |= {
            "left": (min(log, 0) - low) * scale,
            "width": abs(log) * scale,
            "tie": -low * scale,
        }
    return sorted(races, key=lambda race: race["lead"])


def _families(results, slug):
    """Return the workloads measured at the newest commit, by the file that defines them."""
    cases, groups = suite.cases(), {}
    for group in suite.workloads(results[-1]):
        case = cases[next(iter(group.values()))]
        groups.setdefault(case.title.partition(".")[0], []).append((case.title, case.place, group))
    families = []
    for name, own in sorted(groups.items()):
        ordered = [group for *_, group in sorted(own, key=lambda entry: entry[:2])]
        levels = trends.index(results, [group.get(suite.RATIO) for group in ordered])
        rows = [_workload(results, group, slug) for group in ordered]
        families.append({"name": name.replace("_", " "), "rows": rows, "trend": _trend(levels)})
    return families


def _workload(results, group, slug):
    cases = {measure: suite.cases()[name] for measure, name in group.items()}
    numbers = {m: results[-1][n] for m, n in group.items() if isinstance(results[-1].get(n), float)}
    case = next(iter(cases.values()))
    timing = next((measure for measure in group if measure.startswith("time")), None)
    calls = case.owner.calls[case.params[0]] if hasattr(case.owner, "calls") else 1
    flags = {}
    for measure, name in group.items():
        if flag := trends.flag(results, name, measure):
            what = measure.removeprefix("track_") + " " if flag.startswith("grew") else ""
            flags.setdefault(what + flag, _link(cases[measure], slug))
    error = numbers.get("track_error")
    return {
        "title": case.title,
        "label": case.label,
        "seconds": numbers[timing] / calls if timing in numbers else None,
        "change": trends.change(results, group.get(suite.RATIO)),
        "digits": None if error is None else -math.log10(max(error, 1e-16)) + 0.0,
        "memory": numbers.get("track_memory"),
        "flags": flags,
        "link": _link(cases.get(suite.RATIO, case), slug),
        "links": {"time" if m == timing else m: _link(own, slug) for m, own in cases.items()},
    }


def _link(case, slug):
    names = (f"p-{name}" for name in case.benchmark.param_names)
    choice = {"machine": slug} | dict(zip(names, map(repr, case.params), strict=True))
    return f"asv/index.html#{case.benchmark.name}?{urllib.parse.urlencode(choice)}"


def _trend(levels):
    """Draw levels on a scale no finer than the gate's limit, so that noise looks like noise."""
    known = [(x, math.log(level)) for x, level in enumerate(levels) if level]
    if not known:
        return None
    reach = max(math.log(limits.SLOWDOWN), *(abs(log) for _, log in known))
    step = (_WIDTH - 8) / max(len(levels) - 1, 1)
    points = [
        (
            round(_WIDTH - 4 - (len(levels) - 1 - x) * step, 1),
            round(_HEIGHT / 2 - 14 * log / reach, 1),
        )
        for x, log in known
    ]
    return {"points": points, "level": math.exp(known[-1][1])}


def _duration(seconds):
    unit, size = next(
        u for u in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)] if seconds >= 0.9995 * u[1]
    )
    return f"{seconds / size:.3g} {unit}"


def _day(time):
    return datetime.datetime.fromtimestamp(time, datetime.UTC).date().isoformat()
