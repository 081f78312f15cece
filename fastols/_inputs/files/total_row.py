"""The row of totals that a spreadsheet has below its table, which must not be fitted as data."""

import math
import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

_LABEL = re.compile(
    r"(?i)(grand |overall )?(totals?|totale|totaal|gesamt|summe|sum|average|mean)\W*"
)
_MOST_COLUMNS = 4  # which are enough to tell, and cost nothing to add up


class TotalRow:
    """Adds up a file's columns, to tell such a row from one for a firm that is called Total."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._sums = dict.fromkeys(columns[:_MOST_COLUMNS], 0.0)
        self._counts = dict.fromkeys(self._sums, 0)
        self._last: dict[str, pa.Array] = {}

    def add(self, table: pa.Table) -> None:
        for name in self._sums:
            if count := len(table) - table[name].null_count:
                self._sums[name] += pc.sum(table[name]).as_py()
                self._counts[name] += count
                self._last[name] = table[name]

    def is_last(self, cells: Sequence[str]) -> bool:
        """Return whether the file's last row, which has these cells, sums up those above it."""
        return any(map(_LABEL.fullmatch, cells)) and any(map(self._sums_up, self._last))

    def _sums_up(self, name: str) -> bool:
        last = self._last[name].drop_null()[-1].as_py()
        rest, n_rest = self._sums[name] - last, self._counts[name] - 1
        # Subtotals above a grand total double the sum. What a sheet shows has been rounded.
        summaries = (rest, rest / 2, rest / n_rest) if n_rest > 2 and last else ()
        return any(math.isclose(last, summary, rel_tol=2e-3) for summary in summaries)
