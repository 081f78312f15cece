"""The warning that native fits give for dependent features."""

import warnings

from .._inputs.wording import listed, one_line
from .._results.one_fit import Fit


class DroppedColumnsWarning(UserWarning):
    """Some features depend on earlier terms, so the fit left them out."""

    __module__ = "fastols"


def warn_of_dropped(result: Fit) -> None:
    """Warn the caller of the public function that calls this, if any feature was dropped."""
    if not result._regression.has_dropped and result._columns is None:
        return
    names = listed(result.dropped, one_line)
    message = f"Dropped features that depend on earlier terms, giving them coefficient 0: {names}."
    warnings.warn(message, DroppedColumnsWarning, stacklevel=3)
