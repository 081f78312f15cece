"""Regression tables printed by Stata, R and Petersen (2009), to their printed digits."""

import json
import os
from decimal import Decimal
from pathlib import Path

import nist
import numpy as np
import pandas as pd
import pytest

from fastols import fit

FOLDER = Path(os.environ.get(nist.VARIABLE, "unset"), "tables")
MODELS = [
    pytest.param(table["data"], model, id=f"{path.stem}-{model['id']}")
    for path in sorted(FOLDER.glob("*.json"))
    for table in [json.loads(path.read_text("utf-8"))]
    for model in table["models"]
]


@pytest.mark.skipif(not MODELS, reason=f"{nist.VARIABLE} does not name the reference data")
@pytest.mark.parametrize(("file", "model"), MODELS)
def test_printed_digits(file, model):
    data, vcov = pd.read_csv(FOLDER / file), model["vcov"]
    features = [term for term in model["terms"] if term != "const"]
    dummies = [pd.get_dummies(data[name], drop_first=True) for name in model.get("absorb", [])]
    result = fit(
        pd.concat([data[features], *dummies], axis=1),
        data[model["y"]],
        weights=data.get(model.get("weights")),
        cov={"classical": None, "newey_west": "HAC"}.get(vcov["type"], vcov["type"]),
        cluster=data[vcov["groups"]] if "groups" in vcov else None,
        lags=vcov.get("lags"),
    )
    table = result.to_frame().loc[model["terms"]]
    got = {
        "coef": table.coef,
        "se": table.std_err,
        "var": table.std_err**2,
        "t": table.t,
        "p": table.p,
        "ci_low": table.lower,
        "ci_high": table.upper,
        "F": result.wald_test(features).fvalue if dummies else result.fvalue,
        "n": result.nobs,
        "r2": result.rsquared,
        "r2_adj": result.rsquared_adj,
        "sigma": result.sigma,
        "df_inference": result.df_inference,
    }
    for name, printed in model["expected"].items():
        for value, text in zip(np.ravel(got[name]), np.ravel(printed), strict=True):
            unit = 0 if text.isdigit() else 10.0 ** Decimal(text).as_tuple().exponent
            # Before 1.17, SciPy's quantiles of t have only eleven digits.
            share = 1e-10 if name.startswith("ci") else 1e-12
            assert value == pytest.approx(float(text), abs=unit, rel=share), name
