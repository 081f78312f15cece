"""A model from a formula and a frame."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas

from ..._inputs.formula.dataset import Dataset
from ..._inputs.formula.tables import complete_rows
from ..._inputs.table import Data, check_indexes, pandas_index
from .observations import check_missing, snapshot

Missing = Literal["drop", "raise", "none"]


def from_formula(
    kind: Any,
    namespace: Mapping[str, Any],
    formula: str,
    data: Data,
    subset: Data = None,
    weights: Data = None,
    missing: Missing = "drop",
    hasconst: bool | None = None,
) -> Any:
    check_missing(missing)
    if subset is not None:
        if pandas_index(data) is None:
            raise TypeError("`subset` needs a pandas frame. Filter other data first.")
        if np.shape(weights) == (len(data),):
            check_indexes({"data": data.index, "weights": pandas_index(weights)})
            weights = pandas.Series(weights, data.index).loc[subset]
        data = data.loc[subset]
    data, weights = snapshot(data), snapshot(weights)
    dataset = Dataset(
        formula,
        data,
        namespace=namespace,
        weights=weights,
        drop=missing == "drop",
        options={},
        as_patsy=True,
    )
    design, X, y, weights, used = complete_rows(dataset.values(), pandas_index(data))
    model = kind(y, X, *([] if weights is None else [weights]), hasconst=hasconst)
    model.formula, model._design = formula, design
    model._used = None if used.all() else used
    model._data = data, weights  # pandas copies on write only while these live
    return model
