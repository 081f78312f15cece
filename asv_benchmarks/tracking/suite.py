"""Take single samples from the asv suite, as asv itself finds it."""

import functools
import itertools
import re
import sys
from pathlib import Path
from typing import NamedTuple

from asv_runner.discovery import disc_benchmarks

from asv_benchmarks.benchmarks import reference, versions

HOME = Path(__file__).resolve().parents[1]
RATIO = "track_ratio"


class Case(NamedTuple):
    """One benchmark, with one choice of its parameters."""

    benchmark: object
    params: tuple
    place: int  # among the choices

    @property
    def owner(self):
        return self.benchmark.func.__self__

    @property
    def measure(self):
        return self.benchmark.func.__name__

    @property
    def is_timed(self):
        return self.measure == RATIO or self.measure.startswith("time")

    @property
    def title(self):
        """The module and the class."""
        return self.benchmark.name.rpartition(".")[0]

    @property
    def label(self):
        return ", ".join(getattr(param, "label", param) for param in self.params)

    @property
    def version(self):
        return versions.version_of(self.owner)


@functools.cache
def cases():
    """Return every case by name. Those that share their data are neighbours."""
    sys.path.insert(0, str(HOME))
    found = {}
    for benchmark in disc_benchmarks(str(HOME / "benchmarks")):
        choices = itertools.product(*getattr(benchmark.func.__self__, "params", []))
        for place, params in enumerate(choices):
            found[f"{benchmark.name}({', '.join(params)})"] = Case(benchmark, params, place)
    return dict(sorted(found.items(), key=lambda item: (item[1].params, item[0])))


def matching(pattern):
    try:
        names = [name for name in cases() if re.search(pattern or "", name)]
    except re.error as error:
        raise SystemExit(f"{pattern!r} is not a regular expression: {error}.") from None
    if not names:
        raise SystemExit(f"No benchmark matches {pattern!r}.")
    return names


def workloads(names):
    """Return all the cases of each class and size among `names`, as a dict by measure."""
    groups = {}
    for name, case in cases().items():
        groups.setdefault((case.title, case.params), {})[case.measure] = name
    wanted = set(names)
    return [group for group in groups.values() if wanted & set(group.values())]


@functools.lru_cache(maxsize=1)  # so that only one case's data is in memory
def _instance(kind, params):
    return kind()


def prepared(name):
    """Return a case's instance after its `setup`, or None if this version of fastols skips it."""
    case = cases()[name]
    instance = _instance(type(case.owner), case.params)
    try:
        instance.setup(*case.params)
    except NotImplementedError:
        return None
    return instance


def sample(name):
    """Return one measurement, or None if the case is skipped."""
    if (instance := prepared(name)) is None:
        return None
    case = cases()[name]
    method = getattr(instance, case.measure)
    if case.measure.startswith("timeraw_"):
        return reference.in_new_process(*method(*case.params))
    if case.measure.startswith("track_"):
        return float(method(*case.params))
    return reference.seconds_of(method, *case.params)


def in_turn(name):
    """Return a case's time and its ratio to the reference, or None if it is skipped."""
    return (instance := prepared(name)) and instance.in_turn(*cases()[name].params)
