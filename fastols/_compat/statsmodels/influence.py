"""What `get_influence` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._engine.memory import Array


@dataclass
class Influence:
    """How much each row sways a fit. Every measure is in closed form, with no refit."""

    hat_matrix_diag: Array
    resid_pearson: Array
    rank: float
    df_resid: float
    row_labels: Any

    @property
    def resid_studentized_internal(self) -> Array:
        with np.errstate(all="ignore"):
            return self.resid_pearson / np.sqrt(1 - self.hat_matrix_diag)

    resid_studentized = resid_studentized_internal

    @property
    def resid_studentized_external(self) -> Array:
        internal = self.resid_studentized_internal
        with np.errstate(all="ignore"):
            return internal * np.sqrt((self.df_resid - 1) / (self.df_resid - internal**2))

    @property
    def cooks_distance(self) -> tuple[Array, Array]:
        """The distances, and their p-values."""
        from scipy.special import fdtrc

        distance = self.dffits_internal[0] ** 2 / self.rank
        return distance, fdtrc(self.rank, self.df_resid, distance)

    @property
    def dffits_internal(self) -> tuple[Array, float]:
        """The values, and their usual threshold."""
        return self._dffits(self.resid_studentized_internal)

    @property
    def dffits(self) -> tuple[Array, float]:
        return self._dffits(self.resid_studentized_external)

    def summary_frame(self) -> Any:
        import pandas

        columns = {
            "cooks_d": self.cooks_distance[0],
            "standard_resid": self.resid_studentized_internal,
            "hat_diag": self.hat_matrix_diag,
            "dffits_internal": self.dffits_internal[0],
            "student_resid": self.resid_studentized_external,
            "dffits": self.dffits[0],
        }
        return pandas.DataFrame(columns, self.row_labels)

    def _dffits(self, residuals: Array) -> tuple[Array, float]:
        with np.errstate(all="ignore"):
            odds = self.hat_matrix_diag / (1 - self.hat_matrix_diag)
            return residuals * np.sqrt(odds), 2 * np.sqrt(self.rank / (self.df_resid + self.rank))
