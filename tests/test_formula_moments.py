"""`Moments` with a formula, and its file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from formula_samples import SOURCES, assert_same_fit, fit_formula, pieces, sales
from numpy.testing import assert_allclose

from fastols import Moments

FORMULA = "y ~ x * shop + C(month, Sum) + np.log(z)"


def test_a_saved_model_grows_from_day_to_day(tmp_path):
    Moments(formula=FORMULA, weights="w").save(tmp_path / "model")
    for day, source in zip(pieces(sales(), 150), ["CSV", "Dask", "Parquet", "list"], strict=True):
        latest = Moments.load(tmp_path / "model").update(SOURCES[source](day, tmp_path))
        latest.save(tmp_path / "model")
    wanted = fit_formula(FORMULA, sales(), weights="w")
    for model in (Moments.load(tmp_path / "model"), pickle.loads(pickle.dumps(latest))):
        assert_same_fit(model.fit(), wanted)
        assert model.names == wanted.names[1:]
        assert_allclose(model.fit().predict(sales()), wanted.predict(sales()))


@pytest.mark.parametrize("formula", [FORMULA, "y + z ~ 0 + shop:kind + x", "y ~ ."])
def test_merging_in_any_order_joins_the_levels(formula):
    parts = [Moments(formula=formula).update(rows) for _, rows in sales().dropna().groupby("shop")]
    for order in (parts, parts[::-1]):
        total = Moments(formula=formula.replace(" ", ""))
        for part in order:
            total = total.merge(part)
        assert_same_fit(total.fit(), fit_formula(formula, sales().dropna()))


def test_decay_is_a_weight_on_the_earlier_rows():
    frame = sales(gaps=False).assign(w=np.repeat([0.25, 1], 300))
    model = Moments(formula=FORMULA).update(frame[:300]).decay(0.25).update(frame[300:])
    wanted = Moments(formula=FORMULA).update(frame, weights="w")
    assert_allclose(model.fit().params, wanted.fit().params, rtol=1e-10)


def test_sums_and_chosen_columns_are_those_of_the_final_design():
    frame = sales(gaps=False)
    model = Moments(formula="y ~ x + kind + z").update(frame)
    assert_allclose(model.mean_x, [(frame.kind == "q").mean(), frame.x.mean(), frame.z.mean()])
    chosen = pickle.loads(pickle.dumps(model.fit(["z", "kind[T.q]"])))
    assert_allclose(chosen.predict(frame), fit_formula("y ~ kind + z", frame).predict(frame))


def test_a_failed_update_changes_nothing():
    model = Moments(formula=FORMULA).update(sales()[:300])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="inf"):
        model.update([sales(), sales().assign(y=np.inf)])
    assert pickle.dumps(model) == before


def test_a_model_with_only_dropped_rows_can_be_kept_and_merged():
    blank = Moments(formula=FORMULA).update(sales()[:9].assign(y=np.nan))
    blank = pickle.loads(pickle.dumps(blank))
    full = Moments(formula=FORMULA).update(sales(gaps=False))
    for model in (blank.merge(full), full.merge(blank), blank.update(sales(gaps=False))):
        assert model.n_missing == 9
        assert_allclose(model.fit().params, full.fit().params)


def test_a_column_of_codes_stays_labels_in_a_file_of_numbers(tmp_path):
    (tmp_path / "day.csv").write_text("y,room\n5,101\n")
    model = Moments(formula="y ~ room").update({"y": [1], "room": ["7"]})
    assert model.update(tmp_path / "day.csv", sep=",").names == ("room[T.101]",)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: Moments(formula="y ~ scale(x)"), r"`scale\(x\)` depends on all the rows"),
        (lambda: Moments(formula="y ~ x.rank()"), "a batch at a time"),
        (lambda: Moments(formula="y ~ x.dt.year").update(sales()), "a batch at a time"),
        (lambda: Moments(formula="y ~ x").update(sales(), "w"), "no `y`"),
        (lambda: Moments(formula="y ~ x").merge(Moments()), "one that has none"),
        (lambda: Moments(formula="y ~ x").merge(Moments(formula="y ~ z")), "formula 'y ~ z'"),
        (lambda: Moments(formula="y ~ x").update(sales()).fit(intercept=False), "write `- 1`"),
        (lambda: Moments(formula="y ~ x", missing="raise").update(sales()), "missing value"),
        (lambda: Moments(weights="w"), "names a column for a formula"),
        (lambda: Moments().update(sales()), "Without a formula"),
    ],
)
def test_a_misuse_is_named(act, message):
    with pytest.raises((TypeError, ValueError), match=message):
        act()


def rewrite_formula(path, **changes):
    with np.load(path) as archive:
        contents = dict(archive)
    header = json.loads(contents["header"].tobytes())
    header["formula"] |= changes
    np.savez(path, **contents | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(x + len(open('{}', 'w').name))",
        "I(y + len(open('{}', 'w').name)) ~ .",
        "y ~ np.save('{}', x)",
        "y ~ x.to_csv('{}')",
        "y ~ C(x, levels=open('{}', 'w'))",
        "y ~ Q(open('{}', 'w'))",
        "y ~ poly(x, open('{}', 'w'))",
        "y ~ I(x.__class__)",
    ],
)
def test_loading_refuses_a_formula_with_other_code_and_runs_none(formula, tmp_path):
    Moments(formula="y ~ x").update(sales()).save(tmp_path / "model.npz")
    rewrite_formula(tmp_path / "model.npz", text=formula.format((tmp_path / "trace").as_posix()))
    with pytest.raises(ValueError, match="Cannot load"):
        Moments.load(tmp_path / "model.npz")
    assert [path.name for path in tmp_path.iterdir()] == ["model.npz"]


@pytest.mark.parametrize(
    "changes",
    [
        {"text": "y ~ x + z"},
        {"text": None},
        {"final": True},
        {"factors": {"kind": {"seen": ["p", "p"], "order": []}}},
        {"factors": {"kind": {"seen": ["p", "q", "r"], "order": []}}},
    ],
)
def test_a_formula_that_does_not_match_its_sums_is_refused(changes, tmp_path):
    Moments(formula="y ~ kind").update(sales()).save(tmp_path / "model.npz")
    rewrite_formula(tmp_path / "model.npz", **changes)
    with pytest.raises(ValueError, match="Cannot load"):
        Moments.load(tmp_path / "model.npz")


def test_the_first_saved_formula_keeps_loading():
    """In the sample, y is 1 + 2 x, plus 10 in the west."""
    model = Moments.load(Path(__file__).with_name("data") / "formula-version-1.npz")
    model.update({"y": [-2], "x": [1], "shop": ["away"], "w": [1]})
    assert (model.names, model.nobs) == (("shop[T.east]", "shop[T.west]", "x"), 6)
    assert_allclose(model.fit().params, [-4, 5, 15, 2])
