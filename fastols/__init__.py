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
    "Fits": "._results.fits",
    "LinearRegression": "._compat.sklearn",
    "LinregressResult": "._compat.linregress",
    "Moments": "._fits.moments",
    "OLS": "._compat.statsmodels.model",
    "RegressionResults": "._compat.statsmodels.results",
    "Ridge": "._compat.sklearn",
    "WLS": "._compat.statsmodels.model",
    "WaldTest": "._results.hypothesis",
    "add_constant": "._compat.statsmodels.constant",
    "fit": "._fits.fit",
    "fit_batch": "._fits.batch",
    "fit_formula": "._fits.formula",
    "fit_groups": "._fits.groups",
    "fit_rolling": "._fits.rolling",
    "get_num_threads": "._core.threads",
    "linregress": "._compat.linregress",
    "lstsq": "._compat.lstsq",
    "ols": "._compat.statsmodels.formula",
    "polyfit": "._compat.polyfit",
    "set_num_threads": "._core.threads",
    "wls": "._compat.statsmodels.formula",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from ._compat.linregress import LinregressResult as LinregressResult
    from ._compat.linregress import linregress as linregress
    from ._compat.lstsq import lstsq as lstsq
    from ._compat.polyfit import polyfit as polyfit
    from ._compat.sklearn import LinearRegression as LinearRegression
    from ._compat.sklearn import Ridge as Ridge
    from ._compat.statsmodels.constant import add_constant as add_constant
    from ._compat.statsmodels.formula import ols as ols
    from ._compat.statsmodels.formula import wls as wls
    from ._compat.statsmodels.model import OLS as OLS
    from ._compat.statsmodels.model import WLS as WLS
    from ._compat.statsmodels.results import RegressionResults as RegressionResults
    from ._core.threads import get_num_threads as get_num_threads
    from ._core.threads import set_num_threads as set_num_threads
    from ._fits.batch import fit_batch as fit_batch
    from ._fits.fit import fit as fit
    from ._fits.formula import fit_formula as fit_formula
    from ._fits.groups import fit_groups as fit_groups
    from ._fits.moments import Moments as Moments
    from ._fits.rolling import fit_rolling as fit_rolling
    from ._fits.warning import DroppedColumnsWarning as DroppedColumnsWarning
    from ._results.fit import Fit as Fit
    from ._results.fits import Fits as Fits
    from ._results.hypothesis import WaldTest as WaldTest
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
