"""The cost of a new process."""

from asv_benchmarks.benchmarks import reference, versions

_DATA = (
    "import numpy as np; X = np.random.default_rng(0).random((1000, 6)); X, y = X[:, 1:], X[:, 0]"
)
_FIT = "import fastols; fastols.fit(X, y)"


class Import:
    rounds, repeat, warmup_time = 1, 5, 0
    version = property(versions.version_of)
    statement, before = "from fastols import fit", ""

    def setup(self):
        exec(f"{_DATA}; {_FIT}")  # fills the disk cache

    def timeraw_process(self):
        return self.statement, self.before

    def in_turn(self):
        return reference.in_turn(
            lambda: reference.in_new_process(*self.timeraw_process()),
            {reference.starting: 1},
            seconds=1,
        )

    def track_ratio(self):
        return self.in_turn()[1]

    track_ratio.unit = "times the reference"


class FirstFit(Import):
    statement, before = _FIT, _DATA


class FirstFitWithEmptyCache(FirstFit):
    repeat = 2
    before = (
        "import os, tempfile; cache = tempfile.TemporaryDirectory(); "
        f"os.environ['NUMBA_CACHE_DIR'] = cache.name; {_DATA}"
    )
