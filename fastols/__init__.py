"""The fastest way to run least squares from Python, and the most accurate.

Rows are read once into a small summary, and every answer is solved from that. Start with `fit`.
"""

import importlib
from typing import TYPE_CHECKING, Any, NoReturn

# These come at once, so that threadpoolctl can limit even the first call.
from ._engine.threads import get_num_threads as get_num_threads
from ._engine.threads import set_num_threads as set_num_threads

__version__ = "0.2.0"

# Each other name is imported on first use, so that a program pays only for the libraries it needs.
# The classes set `__module__` to this one, so that pickles name a home that will not move.
_HOMES = {
    "Anova": "._results.anova",
    "ChiSquareTest": "._results.instruments",
    "Comparison": "._results.comparison",
    "DroppedColumnsWarning": "._api.warning",
    "ElasticNet": "._compat.sklearn.lasso",
    "ElasticNetCV": "._compat.sklearn.lasso_cv",
    "FirstStage": "._results.instruments",
    "Fit": "._results.one_fit",
    "Fits": "._results.many_fits",
    "Lasso": "._compat.sklearn.lasso",
    "LassoCV": "._compat.sklearn.lasso_cv",
    "LinearRegression": "._compat.sklearn.models",
    "LinregressResult": "._compat.linregress",
    "Moments": "._api.moments",
    "OLS": "._compat.statsmodels.model",
    "RegressionResults": "._compat.statsmodels.results",
    "Ridge": "._compat.sklearn.models",
    "RidgeCV": "._compat.sklearn.ridge_cv",
    "TTest": "._results.t_tests",
    "WLS": "._compat.statsmodels.model",
    "WaldTest": "._results.hypothesis",
    "add_constant": "._compat.statsmodels.constant",
    "compare": "._results.side_by_side",
    "fit": "._api.fit",
    "fit_batch": "._api.batch",
    "fit_formula": "._api.formula",
    "fit_groups": "._api.groups",
    "fit_rolling": "._api.rolling",
    "linregress": "._compat.linregress",
    "lstsq": "._compat.lstsq",
    "ols": "._compat.statsmodels.formula_api",
    "polyfit": "._compat.polyfit",
    "wls": "._compat.statsmodels.formula_api",
}
__all__ = [*_HOMES, "get_num_threads", "set_num_threads"]

if TYPE_CHECKING:
    from ._api.batch import fit_batch as fit_batch
    from ._api.fit import fit as fit
    from ._api.formula import fit_formula as fit_formula
    from ._api.groups import fit_groups as fit_groups
    from ._api.moments import Moments as Moments
    from ._api.rolling import fit_rolling as fit_rolling
    from ._api.warning import DroppedColumnsWarning as DroppedColumnsWarning
    from ._compat.linregress import LinregressResult as LinregressResult
    from ._compat.linregress import linregress as linregress
    from ._compat.lstsq import lstsq as lstsq
    from ._compat.polyfit import polyfit as polyfit
    from ._compat.sklearn.lasso import ElasticNet as ElasticNet
    from ._compat.sklearn.lasso import Lasso as Lasso
    from ._compat.sklearn.lasso_cv import ElasticNetCV as ElasticNetCV
    from ._compat.sklearn.lasso_cv import LassoCV as LassoCV
    from ._compat.sklearn.models import LinearRegression as LinearRegression
    from ._compat.sklearn.models import Ridge as Ridge
    from ._compat.sklearn.ridge_cv import RidgeCV as RidgeCV
    from ._compat.statsmodels.constant import add_constant as add_constant
    from ._compat.statsmodels.formula_api import ols as ols
    from ._compat.statsmodels.formula_api import wls as wls
    from ._compat.statsmodels.model import OLS as OLS
    from ._compat.statsmodels.model import WLS as WLS
    from ._compat.statsmodels.results import RegressionResults as RegressionResults
    from ._results.anova import Anova as Anova
    from ._results.comparison import Comparison as Comparison
    from ._results.hypothesis import WaldTest as WaldTest
    from ._results.instruments import ChiSquareTest as ChiSquareTest
    from ._results.instruments import FirstStage as FirstStage
    from ._results.many_fits import Fits as Fits
    from ._results.one_fit import Fit as Fit
    from ._results.side_by_side import compare as compare
    from ._results.t_tests import TTest as TTest
else:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        try:
            home = importlib.import_module(_HOMES[name], __name__)
        except ModuleNotFoundError as error:
            if name not in ("fit_formula", "ols", "wls"):
                raise
            return _needing_extra(name, error.name)
        value = globals()[name] = getattr(home, name)
        return value


def _needing_extra(name: str, library: str | None) -> Any:
    """Return a function that raises when called, so that `help` and ``import *`` still work."""
    message = f'`{name}` needs {library}: pip install "fastols[data]"'

    def missing(*args: Any, **kwargs: Any) -> NoReturn:
        raise ModuleNotFoundError(message, name=library)

    missing.__name__, missing.__qualname__, missing.__doc__ = name, name, message
    return missing


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
