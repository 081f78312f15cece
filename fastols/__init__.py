"""The fastest way to run least squares from Python, and the most accurate.

Rows are read once into a small summary, and every answer is solved from that. Start with `fit`.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that a program pays only for the libraries it needs.
# The classes set `__module__` to this one, so that pickles name a home that will not move.
_HOMES = {
    "DroppedColumnsWarning": "._fits.warning",
    "Fit": "._results.fit",
    "LinearRegression": "._compat.sklearn",
    "LinregressResult": "._compat.scipy",
    "Moments": "._fits.moments",
    "WaldTest": "._results.hypothesis",
    "fit": "._fits.fit",
    "get_num_threads": "._core.threads",
    "linregress": "._compat.scipy",
    "polyfit": "._compat.numpy",
    "set_num_threads": "._core.threads",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from ._compat.numpy import polyfit as polyfit
    from ._compat.scipy import LinregressResult as LinregressResult
    from ._compat.scipy import linregress as linregress
    from ._compat.sklearn import LinearRegression as LinearRegression
    from ._core.threads import get_num_threads as get_num_threads
    from ._core.threads import set_num_threads as set_num_threads
    from ._fits.fit import fit as fit
    from ._fits.moments import Moments as Moments
    from ._fits.warning import DroppedColumnsWarning as DroppedColumnsWarning
    from ._results.fit import Fit as Fit
    from ._results.hypothesis import WaldTest as WaldTest
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
