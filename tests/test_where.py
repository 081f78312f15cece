"""Selecting rows by a condition."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from formula_samples import FRAMES, SOURCES, assert_same_fit, fit_formula, sales

from fastols._inputs.formula.dataset import Dataset

SALES = sales().assign(day=pd.date_range("2024-01-01", periods=600))
ROWS = pd.DataFrame(
    {
        "y": range(6),
        "a": [1, 2, 3, None, None, 0],
        "b": [0, 1, None, 1, 0, 0],
        "home town": ["x", "and", None, "a & b", "x", "007"],
        "day": pd.date_range("2024-01-30", periods=6),
    }
)


def selected(where, data=ROWS):
    dataset = Dataset("y ~ 1", data, namespace={"least": 2, "b": "hidden"}, options={}, where=where)
    return dataset.fold(lambda rows, values: [*(rows or []), *values.targets["y"]], list.__add__)


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("a > 1", [1, 2]),
        ("not a > 1", [0, 5]),
        ("a != 1", [1, 2, 5]),
        ("a > 1 or b == 1", [1, 2, 3]),
        ("a > 1 | b == 1", [1, 2, 3]),
        ("a > 0 & b < 1", [0]),
        ("!(a > 1 & b == 1)", [0, 4, 5]),
        ("b", [1, 3]),
        ("1 <= a < 3", [0, 1]),
        ("a >= least", [1, 2]),
        ("log(a + 1) > 1", [1, 2]),
        ("a in [0, 3]", [2, 5]),
        ("`home town` not in ('x', 'and')", [3, 5]),
        ("`home town` == 'a & b'", [3]),
        ("`home town` == '007'", [5]),
        ("missing(a) or missing(`home town`)", [2, 3, 4]),
        ("'2024-01-31' < day <= '2024-02-02 12:00'", [2, 3]),
        ("day == '2024-02-01'", [2]),
    ],
)
@pytest.mark.parametrize("source", ["frame", "CSV", "Parquet"])
def test_a_row_is_selected_if_the_condition_is_known_to_be_true(where, rows, source, tmp_path):
    data = ROWS[ROWS.y < 5] if "missing" in where else ROWS  # whose 007 is text among words
    assert selected(where, data if source == "frame" else SOURCES[source](data, tmp_path)) == rows


@pytest.mark.parametrize("source", [*FRAMES, *SOURCES])
def test_levels_and_transforms_see_only_the_selected_rows(source, tmp_path):
    formula = "y ~ scale(x) + shop + C(month) + flag"
    where = "month > 1 and shop != 'east' and flag + n > 9 and day >= '2024-07-01'"
    rows = SALES.query(where).dropna(subset="shop")
    data = FRAMES[source](SALES) if source in FRAMES else SOURCES[source](SALES, tmp_path)
    assert_same_fit(fit_formula(formula, data, where=where), fit_formula(formula, rows))


@pytest.mark.parametrize("seed", range(20))
def test_logic_is_that_of_sql(seed):
    rng = np.random.default_rng(seed)

    def condition(depth):
        if not depth:
            return f"{rng.choice([*'ab'])} {rng.choice(['<', '>=', '==', '!='])} {rng.integers(3)}"
        parts = condition(depth - 1), rng.choice(["and", "or"]), condition(rng.integers(depth))
        return f"{rng.choice(['', 'not '])}({' '.join(parts)})"

    where, frame = (
        f"{condition(3)} or y == 0",
        pl.DataFrame(
            [(y, *pair) for y, pair in enumerate(itertools.product([0, 1, 2, None], repeat=2))],
            ["y", "a", "b"],
            orient="row",
        ),
    )
    assert selected(where, frame) == frame.sql(f"select y from self where {where}")["y"].to_list()


@pytest.mark.parametrize("dtype", [int, "f4", str])
def test_a_long_list_of_keys_selects_rows(dtype):
    frame = pd.DataFrame({"y": np.arange(30_000.0), "id": np.arange(30_000).astype(dtype)})
    chosen = frame.id[::3].to_numpy()
    assert fit_formula("y ~ 1", frame, where="id in chosen").nobs == len(chosen)


@pytest.mark.parametrize("source", ["CSV", "Parquet"])
def test_a_time_equals_every_spelling_of_its_instant(source, tmp_path):
    data = SOURCES[source](
        ROWS.assign(day=pd.date_range("2024-01-30", periods=6, freq="12h")), tmp_path
    )
    assert selected("day != '2024-01-31'", data) == [0, 1, 3, 4, 5]
    assert selected("day in ['2024-01-30T12:00', '2024-01-31']", data) == [1, 2]


def test_a_bound_includes_its_own_millisecond():
    times = pd.date_range("2024-01-30 09:30", periods=40, freq="1ms", unit="us")
    data = pd.DataFrame({"y": range(40), "at": times})
    for row, time in enumerate(times):
        assert selected(f"'{time}' <= at <= '{time}'", data) == [row]


def test_a_duration_is_compared_in_days():
    assert selected("age > 3", ROWS.assign(age=ROWS.day - ROWS.day[0])) == [4, 5]


def test_a_condition_changes_no_terms_type(tmp_path):
    frame = SALES.assign(n=SALES.month)
    frame.to_parquet(tmp_path, partition_cols="n")
    assert fit_formula("y ~ n", tmp_path, where="n > 1").names == ("Intercept", "n[T.2]", "n[T.3]")


def test_weights_given_apart_are_selected_too():
    weights = np.arange(6.0)
    dataset = Dataset("y ~ 1", ROWS, namespace={}, options={}, weights=weights, where="b == 1")
    assert dataset.values().weights.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("a = 1", "write `==`"),
        ("c > 1", "no column 'c'"),
        ("a >", "Cannot parse"),
        ("", "Cannot parse"),
        ("a", "must be true or false"),
        ("a > 9", "No row of the data meets"),
        ("1 < 2", "uses no column"),
        ("a > '2024-01-01'", "compares numbers with a date"),
        ("day >= 2024-10-15", "Write a date as"),
        ("2024 < day", "Write a date as"),
        ("day not in [20240131]", "Write a date as"),
        ("day != '01/31/2024'", "Write a date as"),
        ("center(a) > 0", "A condition may have"),
        ("a.isna()", "A condition may have"),
        ("print(a)", "A condition may have"),
    ],
)
def test_anything_else_is_refused_and_never_run(where, message, capsys):
    with pytest.raises(ValueError, match=message):
        selected(where)
    assert not capsys.readouterr().out
