"""`lag`: a column's value some rows or some time earlier, within a unit of a panel."""

from typing import Any

import numpy as np
import pandas

from ..keys import Keys, crossed, read_keys
from ..times import Times, as_times, in_ticks, is_duration


def lag(x: Any, offset: Any = 1, *, by: Any = None, time: Any = None) -> Any:
    """Return x from `offset` rows earlier or, given `time`, from that much time earlier."""
    if isinstance(x, pandas.Series):
        return _lagged(x, x.index, offset, by, time)
    return _lagged(pandas.Series(x), None, offset, by, time).to_numpy()


def _lagged(x: Any, index: Any, offset: Any, by: Any, time: Any) -> Any:
    if by is None and time is None:
        return x.shift(offset)
    units = crossed(read_keys(np.zeros(len(x), int) if by is None else by, "by", len(x), index))
    if time is None:
        return x.groupby(units.codes).shift(offset).where(units.codes >= 0)
    (times,) = read_keys(time, "time", len(x), index)
    ticks, step = _ticks(times, offset)
    known = np.flatnonzero((units.codes >= 0) & (times.codes >= 0))
    unit, tick = units.codes[known], ticks[times.codes[known]]
    rows = pandas.MultiIndex.from_arrays([unit, tick])
    if not rows.is_unique:
        raise ValueError(
            f"row {known[rows.duplicated().argmax()]} has the `time` of an earlier row of its "
            "unit. Give `by` all the columns that tell the units apart"
        )
    sources = np.full(len(x), -1)
    sources[known] = np.append(known, -1)[
        rows.get_indexer(pandas.MultiIndex.from_arrays([unit, tick - step]))
    ]
    return x.iloc[sources].set_axis(x.index).where(sources >= 0)


def _ticks(times: Keys, offset: Any) -> tuple[Any, int]:
    """Return the distinct times and the offset as whole numbers of one unit."""
    (levels,) = times.levels
    if len(levels) and isinstance(levels[0], pandas.Period):
        levels = np.array([period.ordinal for period in levels])
    if is_duration(offset) and levels.dtype.kind in "mMO":
        clock = Times(*in_ticks(as_times(levels) if levels.dtype == object else levels))
        if (step := clock.length(offset, "offset")).denominator == 1:
            return clock.values, int(step)
    elif levels.dtype.kind in "iuf" and type(offset) is int and not (levels % 1).any():
        return levels.astype(np.int64), offset
    raise ValueError(
        "`time` must be whole numbers or periods, with a whole `offset`, or else dates, with an "
        'offset such as "7d". For months, write `time=day.dt.to_period("M")`'
    )
