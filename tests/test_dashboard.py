"""The dashboard, on scripted samples and on a toy repository. Nothing here is timed."""

import itertools
import json
import re
import shutil
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from toy_project import SUITE, Project

from asv_benchmarks.benchmarks import reference
from asv_benchmarks.tracking import dashboard, git, history, measure, noise, publish, suite, trends

MARKUP = '<script>alert("&")</script> ../{{ 7 * 7 }}'
ESCAPED = "&lt;script&gt;alert(&#34;&amp;&#34;)&lt;/script&gt; ../{{ 7 * 7 }}"
SMALL = "--only", "small"


def words(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


@pytest.mark.parametrize("load", [1.0, 1.4])
def test_a_ratio_is_free_of_the_load_and_of_interruptions(monkeypatch, load):
    monkeypatch.setattr(reference.time, "perf_counter", itertools.count().__next__)
    stalls = itertools.cycle([1, 1, 9])
    blend = {(lambda: 1 * load): 0.5, (lambda: 4 * load): 0.5}
    found = reference.in_turn(lambda: 6 * load * next(stalls), blend, seconds=12)
    assert found == pytest.approx((6 * load, 3))


def test_every_shape_has_a_reference_that_runs():
    shapes = [getattr(case.owner, "shapes", {}).items() for case in suite.cases().values()]
    blends = [reference.blend_for(*sized) for sized in itertools.chain(*shapes)]
    assert [sum(blend.values()) for blend in blends] == pytest.approx([1] * len(blends))
    for X in (None, np.ones((1000, 20), order="F")):
        probes = reference.blend_for("large", (10**6, 20), X)
        assert [probe() > 0 for probe in probes] == [True] * 5


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [([1, 1, 1, 1], False), ([1, 1, 1.1, 1.1, 1], False), ([1, 1.03, 1.2, 0.7, 1], True)],
)
def test_rounds_go_on_until_all_but_the_extremes_agree(ratios, expected):
    assert measure.is_settled([(1.0, ratio) for ratio in ratios]) == expected


@pytest.mark.parametrize(
    ("method", "results", "expected"),
    [
        ("track_ratio", [1.0], None),
        ("track_ratio", [1.0, 1.07], None),
        ("track_ratio", [1.0, 1.15], "takes 15% longer"),
        ("track_ratio", [1.0, 0.7, 1.0, 1.0], None),
        ("track_ratio", [1.0, 1.0, 1.0, 1.15, 1.15], "takes 15% longer"),
        ("track_ratio", [1.0, "KeyError", None, 1.2], "takes 20% longer"),
        ("track_ratio", [1.0, None], "is now skipped"),
        ("track_ratio", [None, None], None),
        ("track_ratio", ["KeyError"], "failed with KeyError"),
        ("time_calls", [1.0, 1.4], None),
        ("track_error", [1e-15, 1e-9], "grew from 1e-15 to 1e-09"),
        ("track_memory", [2e6, 2.5e6], None),
    ],
)
def test_what_is_flagged(method, results, expected):
    assert trends.flag([{"it": result} for result in results], "it", method) == expected


def test_a_benchmark_that_comes_or_goes_moves_no_trend():
    results = [{}, {"a": 2.0}, {"a": 2.0, "b": 640.0}, {"b": 320.0}, {"a": 4.0, "b": 320.0}]
    assert trends.index(results, "ab") == pytest.approx([None, 1, 1, 0.5, 1])


@pytest.mark.parametrize(
    ("again", "slowed", "status"), [(1.03, 1.15, 0), (1.08, 1.15, 1), (0.9, 1.15, 1), (1, 1.05, 1)]
)
def test_the_noise_check_needs_both_agreement_and_flags(again, slowed, status):
    runs = [{"ratio": level, "time": 1.0} for level in (1.0, 1.0 * again, again * slowed)]
    assert noise.report({"ratio": "time"}, *runs) == status


def test_the_quick_dashboard_names_only_benchmarks_that_exist():
    found = {
        suite.cases()[name].title.partition(".")[2] for name in suite.matching(dashboard.QUICK)
    }
    assert found == set(re.findall(r"\w+", dashboard.QUICK))


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://example.org/us/it.git", "https://example.org/us/it"),
        ("https://me:secret@example.org:8443/us/it/", "https://example.org:8443/us/it"),
        ("git@example.org:us/it.git", "https://example.org/us/it"),
        ("ssh://git@example.org:22/us/it.git", "https://example.org/us/it"),
        ("/srv/it.git", None),
        ("../it", None),
        ("C:/it", None),
        ("file:///srv/it.git", None),
        ("", None),
    ],
)
def test_the_web_address_comes_from_the_remote(remote, expected):
    assert git.web_address(remote) == expected


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path / "project")


def test_a_first_dashboard_stands_alone_and_keeps_text_as_text(tmp_path):
    project = Project.create(tmp_path, measure.MOST_ROUNDS)
    project.commit(MARKUP)

    printed = project.tool("dashboard", "--all", "--machine", MARKUP)

    assert printed.count("round") == measure.FEWEST_ROUNDS
    page = project.page()
    assert page.count(ESCAPED) == 4  # the title, the heading, and the subject twice
    assert not re.search(r"<script|src=|url\(|https?:", page)
    assert "<script" not in project.page("asv/index.json")
    for text in [
        "slower on 1",
        "0.25× slower a win",
        "75%",
        "15.0",
        "2,000 x 30",
        "an_absent_peer",
    ]:
        assert text in words(page)
    assert "one commit so far" in page
    benchmarks = project.asv("index.json")["benchmarks"]
    links = re.findall(r'href="asv/index.html#(.*?)\?machine=.*?p-shape=(.*?)"', page)
    assert len(links) == 8
    for name, label in links:
        assert urllib.parse.unquote_plus(label) in benchmarks[name]["params"][0]


def test_a_slowdown_is_flagged_and_a_changed_workload_is_not(project):
    project.git("remote", "add", "origin", "git@example.org:us/it.git")
    commits = [project.commit(cost=cost) for cost in (9.0, 2.0, 2.0, 2.3, 2.3)]
    options = "--machine", "box", *SMALL

    project.tool("dashboard", f"{commits[0]}..main", *options)

    assert "toy.Sums 100 x 5, 200 calls: takes 15% longer" in words(project.page())
    assert f'href="https://example.org/us/it/commit/{commits[-1]}"' in project.page()
    assert project.asv("index.json")["show_commit_url"] == "https://example.org/us/it/commit/"
    ((flagged, *_),) = project.asv("regressions.json")["regressions"]
    assert flagged == "toy.Sums.track_ratio('100 x 5, 200 calls')"

    project.write("asv_benchmarks/benchmarks/toy.py", SUITE.replace("fastols.COST", "640.0"))
    project.commit()
    project.tool("dashboard", *options)

    assert "longer" not in project.page()
    (graph,) = project.site.glob("asv/graphs/branch-main/*/toy.Sums.track_ratio.json")
    assert [values for _, values in json.loads(graph.read_text())] == [[640.0, None]]


def test_a_failure_is_shown_and_the_rest_is_kept(project):
    project.commit(add=f"raise ValueError({MARKUP!r})")
    project.write("asv_benchmarks/board/headline.py", "import an_absent_peer")
    project.tool("dashboard", "--all", "--machine", "box", status=2)
    assert f"failed with ValueError: {ESCAPED}" in project.page()
    assert "no peer was raced" in project.page()


def test_commits_that_cannot_be_shown_are_refused(project):
    first, second = project.commit(), project.commit()
    project.git("checkout", first)
    for commits, message in [("main..main", "holds no commit"), (second, "Check out its branch")]:
        assert message in project.tool("dashboard", commits, *SMALL, status=1)


@pytest.fixture
def remote(project, tmp_path):
    project.git("init", "--bare", str(tmp_path / "remote"))
    project.git("remote", "add", "origin", str(tmp_path / "remote"))
    return Project(tmp_path / "remote")


def kept(remote):
    return set(remote.git("ls-tree", "-r", "--name-only", publish.BRANCH).split())


def files(machine, *commits):
    return {f"{history.slug(machine)}/{commit}.json" for commit in commits}


def test_publishing_starts_a_branch_catches_up_and_repeats_nothing(project, remote):
    _, first = project.commit(), project.commit()
    project.environment |= {"GITHUB_SERVER_URL": "https://example.org", "GITHUB_REPOSITORY": "a/b"}

    project.tool("publish", "--machine", "box")
    tip = remote.git("rev-parse", publish.BRANCH)
    assert kept(remote) == files("box", first)
    assert f"https://example.org/a/b/commit/{first}" in project.page()

    shutil.rmtree(project.site.parent)  # as on a new runner
    assert "round" not in project.tool("publish", "--machine", "box")
    assert remote.git("rev-parse", publish.BRANCH) == tip
    assert "a loss" in project.page()

    later = project.commit(), project.commit()
    project.tool("publish", "--machine", "box", *SMALL)
    assert kept(remote) == files("box", first, *later)
    assert "Over 3 commits" in project.page()
    assert project.git("status", "--porcelain", "--branch") == "## main"


@pytest.mark.parametrize(
    ("measured", "expected"), [("", "e"), ("e", "e"), ("b", "edc"), ("ad", "ecb"), ("z", "e")]
)
def test_the_newest_commit_comes_first_and_then_those_missed(measured, expected):
    lineage = [git.Commit(name, 0, "") for name in "abcde"]
    assert "".join(commit.hash for commit in publish.due(lineage, set(measured))) == expected


def test_two_runs_that_race_to_push_both_keep_their_results(project, remote, tmp_path):
    commit = project.commit()
    shutil.copytree(project.root, tmp_path / "rival")
    rival = Project(tmp_path / "rival")
    # Each run holds its push until the other has made one from the same tip.
    for run, other in [(project, rival), (rival, project)]:
        wait = f"[ -e '{other.root.as_posix()}/pushing' ] && break; sleep 0.1"
        run.write(
            ".git/hooks/pre-push",
            f"#!/bin/sh\necho >>pushing\nfor i in $(seq 900); do {wait}; done\n",
        )
        (run.root / ".git/hooks/pre-push").chmod(0o755)

    with ThreadPoolExecutor() as threads:
        runs = [project, rival]
        list(threads.map(lambda run: run.tool("publish", "--machine", run.root.name, *SMALL), runs))

    assert kept(remote) == files("project", commit) | files("rival", commit)
    winner, loser = sorted(runs, key=lambda run: len((run.root / "pushing").read_text()))
    assert len((loser.root / "pushing").read_text()) == 2
    assert f"fastols on {winner.root.name}" in loser.page(f"{history.slug(winner.root.name)}.html")


def test_a_refused_push_is_an_error(project, remote):
    project.commit()
    remote.write("hooks/pre-receive", "#!/bin/sh\necho read only; exit 1\n")
    (remote.root / "hooks/pre-receive").chmod(0o755)
    assert "read only" in project.tool("publish", "--machine", "box", *SMALL, status=1)


@pytest.mark.parametrize("whole", [False, True])
def test_the_board_goes_on_without_the_optional_peers(python, whole):
    script = f"""
        import sys, warnings
        warnings.simplefilter("ignore")
        sys.path.append({str(suite.HOME.parent)!r})
        sys.modules |= dict.fromkeys("duckdb polars_ds polars_ols pyfixest river sklearnex".split())
        from asv_benchmarks.board import headline, machine
        machine.measure_limits = lambda: machine.Limits(1, 1)
        headline._row = lambda workload, *_, **__: workload.name
        found = headline.race_all({whole})
        print("fit, 100 x 5" in found["rows"], "duckdb" in found["missing"], found["failed"])
    """
    assert python(script).splitlines()[-1] == "True True []"
