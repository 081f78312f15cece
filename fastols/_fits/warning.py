"""The warning that native fits give for dependent features."""

import warnings

from .._results.fit import Fit
from .._results.report import name_some


class DroppedColumnsWarning(UserWarning):
    """Some features depend on earlier terms, so the fit left them out."""

    __module__ = "fastols"


def warn_of_dropped(result: Fit) -> None:
    """Warn the caller of the public function that calls this, if any feature was dropped."""
    if not result._regression.has_dropped and result._columns is None:
        return
    names = name_some(result.dropped)
    message = f"Dropped features that depend on earlier terms, giving them coefficient 0: {names}."
    warnings.warn(message, DroppedColumnsWarning, stacklevel=3)
