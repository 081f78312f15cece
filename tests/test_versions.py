"""Each benchmark's version and label follow its workload."""

import importlib.util
import itertools
import sys

import pytest

from asv_benchmarks.tracking import suite

DATA = '''
import functools

SEED = 1

@functools.lru_cache(maxsize=1)
def rows(count, kind):
    """Return some rows."""
    if kind == "shifted":
        count += 10
    elif kind == "scaled":
        count *= 20
    return count + SEED

def others(count):
    return count - 30
'''
FEATURES = """
import toy_data
from asv_benchmarks.benchmarks.feature import Feature

def scaled(factor):
    return lambda count: factor * count

class Plain(Feature):
    shapes, calls, kind = {"small": (40, 2), "large": (50, 2)}, {"small": 60, "large": 1}, "plain"

    def prepare(self, n_rows, n_cols):
        return toy_data.rows(n_rows, self.kind) + 70

class Shifted(Plain):
    kind, shapes = "shifted", {"small": (80, 2), "large": (90, 2)}

class Extended(Plain):
    def prepare(self, *shape):
        return late(super().prepare(*shape))

class Apart(Plain):
    make, remake = staticmethod(toy_data.others), staticmethod(scaled(120))

    def prepare(self, n_rows, n_cols):
        return self.make(n_rows), self.remake(n_rows), double(n_rows)

def late(count):
    return count + 110

double = scaled(130)
"""
CLASSES = "Plain", "Shifted", "Extended", "Apart"


@pytest.fixture
def versions(tmp_path, monkeypatch):
    folders = (tmp_path / str(number) for number in itertools.count())

    def after(old="", new=""):
        assert old in DATA + FEATURES
        (folder := next(folders)).mkdir()
        for name, source in [("toy_data", DATA), ("toy_features", FEATURES)]:
            (path := folder / f"{name}.py").write_text(source.replace(old, new))
            spec = importlib.util.spec_from_file_location(name, path)
            monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
            spec.loader.exec_module(module)
        return {name: getattr(module, name)().version for name in CLASSES}

    return after


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("(40, 2)", "(41, 2)", "Plain Extended Apart"),
        ("(90, 2)", "(91, 2)", "Shifted"),
        ("60", "61", "Plain Shifted Extended Apart"),
        ("+ 70", "+ 71", "Plain Shifted Extended"),
        ("SEED = 1", "SEED = 2", "Plain Shifted Extended"),
        ("+= 10", "+= 11", "Shifted"),
        ("- 30", "- 31", "Apart"),
        ("110", "111", "Extended"),
        ("120", "121", "Apart"),
        ("130", "131", "Apart"),
        ("*= 20", "*= 21", ""),
        ("    elif kind", '    elif kind == "new":\n        count = 0\n    elif kind', ""),
        ("Return some rows.", "Make rows.", ""),
        ("count + SEED", "(count  +\n SEED)  # a comment", ""),
        ("def others", "def unused():\n    pass\n\ndef others", ""),
        ("class Shifted", "    def unused(self):\n        pass\n\nclass Shifted", ""),
    ],
)
def test_an_edit_restarts_just_the_histories_that_it_touches(versions, old, new, expected):
    before, after = versions(), versions(old, new)
    assert [name for name in CLASSES if before[name] != after[name]] == expected.split()


def test_asv_sees_a_version_for_each_feature():
    features = [case for case in suite.cases().values() if case.measure == "time_calls"]
    assert all(case.benchmark.version == case.version for case in features)
    assert len({case.version for case in features}) == len({case.title for case in features}) > 60


def test_versions_are_the_same_in_another_process(python):
    script = f"""
        import sys
        sys.path.append({str(suite.HOME.parent)!r})
        from asv_benchmarks.tracking import suite
        print(*(case.version for case in suite.cases().values()))
    """
    assert python(script).split() == [case.version for case in suite.cases().values()]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("fitting.Fit", ["100 x 5, 200 calls", "1,000,000 x 20"]),
        (
            "many.Rolling",
            ["1,000 rows, 2 cols, window 50, 20 calls", "1,000,000 rows, 5 cols, window 250"],
        ),
    ],
)
def test_asv_labels_a_size_with_its_shape(name, labels):
    assert suite.cases()[f"{name}.time_calls(small)"].benchmark.params == [list(map(repr, labels))]


def test_every_time_has_a_ratio():
    for group in suite.workloads(suite.cases()):
        assert sum(measure.startswith("time") for measure in group) == (suite.RATIO in group), group
