"""The warning that native fits give for dependent features."""

import warnings

from .._results.fit import Fit
from .._results.summary import name_some


class DroppedColumnsWarning(UserWarning):
    """Some features depend on earlier terms, so the fit left them out."""

    __module__ = "fastols"


def warn_of_dropped(result: Fit) -> None:
    """Warn the caller of the public function that calls this."""
    names = name_some(result.dropped)
    message = f"Dropped features that depend on earlier terms, giving them coefficient 0: {names}."
    warnings.warn(message, DroppedColumnsWarning, stacklevel=3)
