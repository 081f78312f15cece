"""The regression gate's decisions, on scripted samples and on a toy repository."""

import itertools

import numpy as np
import pytest
from toy_project import SUITE, Project

from asv_benchmarks.tracking import gate
from asv_benchmarks.tracking.worker import Failure, Worker

UNTIMED = "--only", r"track_(error|memory)\(small"


class Scripted(Worker):
    """Gives the values of a function as its samples, and moves the gate's clock."""

    now = 0.0

    def __init__(self, script):
        self.script, self.count = script if callable(script) else lambda: script, 0

    def __call__(self, *_):
        Scripted.now, self.count = Scripted.now + 0.005, self.count + 1
        if isinstance(value := self.script(), Failure):
            raise value
        return value


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    monkeypatch.setattr(gate, "monotonic", lambda: Scripted.now)
    # In one thread, so that seeded noise falls the same way each time.
    monkeypatch.setattr(gate, "_both", lambda old, new, *_: (old.attempt(0), new.attempt(0)))


def verdict(old, new, measure="time_calls"):
    def trial(names, seconds):
        return {"it": gate.compare("it", measure, Scripted(old), Scripted(new), seconds)}

    faults, added = gate.decide(["it"], trial)
    return "new" if added else faults.get("it", "passed")


@pytest.mark.parametrize(
    ("measure", "before", "after", "expected"),
    [
        ("time_calls", 1.0, 1.16, "takes 1.16 times as long"),
        ("timeraw_process", 1.0, 3.0, "takes 3.00 times as long"),
        ("time_calls", 1.0, 1.14, "passed"),
        ("time_calls", 1.0, 0.2, "passed"),
        ("track_memory", 2e6, 3.1e6, "grew from 2e+06 to 3.1e+06"),
        ("track_memory", 2e6, 2.9e6, "passed"),
        ("track_memory", 1e3, 9e5, "passed"),
        ("track_memory", 1e3, 2e6, "grew from 1e+03 to 2e+06"),
        ("track_error", 1e-13, 2e-12, "grew from 1e-13 to 2e-12"),
        ("track_error", 1e-13, 9e-13, "passed"),
        ("track_error", 1e-16, 9e-15, "passed"),
        ("track_error", 1e-16, np.nan, "grew from 1e-16 to nan"),
        ("time_calls", 1.0, None, "is now skipped"),
        ("time_calls", None, 1.0, "new"),
        ("time_calls", None, None, "new"),
        ("time_calls", Failure("TypeError"), 1.0, "new"),
        ("time_calls", 1.0, Failure("TypeError"), "failed with TypeError"),
        ("time_calls", None, Failure("TypeError"), "failed with TypeError"),
        ("time_calls", Failure("KeyError"), Failure("TypeError"), "failed with TypeError"),
    ],
)
def test_each_measure_is_judged_by_its_limit(measure, before, after, expected):
    assert verdict(before, after, measure) == expected


@pytest.mark.parametrize(("factor", "is_refused"), [(1.0, False), (1.05, False), (1.25, True)])
@pytest.mark.parametrize("seed", range(10))
def test_noise_neither_makes_nor_hides_a_slowdown(seed, factor, is_refused):
    rng = np.random.default_rng(seed)

    def noisy():
        """A load that comes and goes, jitter, and now and then a long stall."""
        load = 1.5 + 0.5 * np.sin(20 * Scripted.now)
        return load * rng.lognormal(0, 0.05) * (5 if rng.random() < 0.05 else 1)

    Scripted.now = 0.0
    assert verdict(noisy, lambda: factor * noisy()).startswith("takes") == is_refused


@pytest.mark.parametrize("bad_trials", range(gate.TRIALS + 1))
def test_only_what_is_worse_in_every_trial_fails(bad_trials):
    outcomes, asked = iter(["slower"] * bad_trials + [None]), []

    def trial(names, seconds):
        asked.append(names)
        return dict.fromkeys(names) | {"suspect": next(outcomes)}

    faults, _ = gate.decide(["sound", "suspect"], trial)

    assert faults == ({"suspect": "slower"} if bad_trials == gate.TRIALS else {})
    assert asked[1:] == [["suspect"]] * min(bad_trials, gate.TRIALS - 1)


def test_sampling_ends_early_only_far_from_the_limit():
    same, near = Scripted(1.0), Scripted(1.1)
    for new in (same, near):
        gate.slowdown(Scripted(1.0), new, seconds=0.6)
    assert same.count == gate.CLEAR_LEAD
    assert near.count >= 60


def test_a_failure_in_the_midst_of_sampling_is_a_fault():
    samples = itertools.cycle([1.0, 1.0, Failure("MemoryError")])
    assert verdict(1.0, lambda: next(samples)) == "failed with MemoryError"


@pytest.fixture
def project(tmp_path):
    return Project.create(tmp_path)


def test_the_command_compares_the_package_at_two_commits(project):
    base, head = project.commit(), project.commit(add="return 1e-9", memory=9e6)
    project.commit()

    printed = project.tool("gate", base, head, *UNTIMED, status=1)

    assert "track_error(small) 100 x 5, 200 calls: grew from 1e-15 to 1e-09" in printed
    assert "track_memory(small) 100 x 5, 200 calls: grew from 4e+06 to 9e+06" in printed


def test_a_changed_workload_is_no_regression(project):
    base = project.commit()
    project.write("asv_benchmarks/benchmarks/toy.py", SUITE.replace("fastols.MEMORY", "1e9"))
    project.commit()
    assert "on 2 benchmark(s)" in project.tool("gate", base, *UNTIMED)


def test_a_crash_at_the_base_excuses_only_its_own_benchmark(project):
    crashing = SUITE.replace('public("add")', "int").replace(
        "return result", "return fastols.add()"
    )
    project.write("asv_benchmarks/benchmarks/toy.py", crashing)
    base, _ = project.commit(add="os._exit(1)"), project.commit(memory=9e6)
    printed = project.tool("gate", base, *UNTIMED, status=1)
    assert "track_memory(small)" in printed
    assert "track_error" not in printed


def test_nothing_passes_for_want_of_something_to_compare(project):
    base, _ = project.commit(add="syntax error"), project.commit()
    assert "does not load at" in project.tool("gate", base, *UNTIMED, status=1)
    assert "nowhere" in project.tool("gate", "nowhere", status=1)
    assert "No benchmark matches" in project.tool("gate", base, "--only", "absent", status=1)
