"""The cost of a new process."""

_DATA = (
    "import numpy as np; X = np.random.default_rng(0).random((1000, 6)); X, y = X[:, 1:], X[:, 0]"
)
_FIT = "import fastols; fastols.fit(X, y)"


class Startup:
    rounds, repeat, warmup_time = 1, 5, 0

    def setup(self):
        exec(f"{_DATA}; {_FIT}")  # fills the disk cache

    def timeraw_import(self):
        return "from fastols import fit"

    def timeraw_first_fit(self):
        return _FIT, _DATA

    def timeraw_first_fit_with_empty_cache(self):
        cache = "import os, tempfile; cache = tempfile.TemporaryDirectory()"
        return _FIT, f"{cache}; os.environ['NUMBA_CACHE_DIR'] = cache.name; {_DATA}"

    timeraw_first_fit_with_empty_cache.repeat = 2
