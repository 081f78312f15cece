"""Formulas on data that is read in batches."""

import numpy as np
import pandas as pd
import pytest
from formula_samples import SOURCES, assert_same_fit, fit_formula, pieces, sales
from numpy.testing import assert_allclose

from fastols._engine import driver
from fastols._inputs import batches


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(
    "terms",
    [
        "x * shop + C(month) + flag + np.log(z) + I(kind == 'q')",
        "0 + C(shop, Sum):kind + scale(x) + poly(center(z) ** 2, 3)",
        ". - n + bs(n, knots=[50], lower_bound=0, upper_bound=99)",
    ],
)
def test_every_source_gives_the_fit_in_memory(source, terms, tmp_path):
    got = fit_formula(f"y ~ {terms}", SOURCES[source](sales(), tmp_path), weights="w")
    wanted = fit_formula(f"y ~ {terms}", sales(), weights="w")
    assert_same_fit(got, wanted)
    assert_allclose(got.predict(sales()), wanted.predict(sales()))


def test_a_long_frame_is_cut_into_batches_unless_a_term_needs_it_whole(monkeypatch):
    formulas = ["y ~ scale(x) * shop", "y ~ lag(x) + I(z - z.mean())"]
    wanted = [fit_formula(formula, sales(), weights=sales().w) for formula in formulas]
    monkeypatch.setattr(batches, "_BATCH_ROWS", 100)
    for formula, whole in zip(formulas, wanted, strict=True):
        assert_same_fit(fit_formula(formula, sales(), weights=sales().w), whole)


def test_levels_grow_in_one_pass_and_in_the_fast_tier(monkeypatch):
    tiers, accumulate = [], driver.accumulate

    def watched(rows, *, precise, **options):
        tiers.append(precise)
        return accumulate(rows, precise=precise, **options)

    wanted = fit_formula("y ~ 0 + x + shop + C(month)", sales())
    monkeypatch.setattr(driver, "accumulate", watched)
    monkeypatch.setattr(driver, "_is_small", lambda rows: False)  # which would hide its tier
    assert_same_fit(fit_formula("y ~ 0 + x + shop + C(month)", iter(pieces(sales()))), wanted)
    assert tiers == [False] * 4


def test_batches_that_are_empty_or_all_gaps_settle_no_types():
    frame = sales()
    blank = {"y": [1.0, 2.0], "x": [None, None], "shop": [np.nan, np.nan]}
    got = fit_formula("y ~ x + shop", [blank, frame[:0], frame[:300], blank, frame[300:]])
    wanted = fit_formula("y ~ x + shop", frame)
    assert (got.names, got.n_missing) == (wanted.names, wanted.n_missing + 4)
    assert_allclose(got.params, wanted.params)


def test_a_column_that_changes_type_is_an_error():
    with pytest.raises(ValueError, match="`x` holds numbers in some rows and labels in others"):
        fit_formula("y ~ x", [sales(), {"y": [1, 2], "x": ["1.5", "oops"]}])


def test_a_bad_value_is_placed_among_the_batches():
    frame = sales()
    frame.loc[345, "w"] = -1
    with pytest.raises(ValueError, match=r"negative weight -1 at row 5\..* from row 340"):
        fit_formula("y ~ shop", pieces(frame), weights="w")


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "lag(x)", "x.rank()", "np.cumsum(x)", "bs(x, df=4)", "pieces(x)"]
)
def test_what_batches_would_get_wrong_is_refused(term, tmp_path):
    for source in ("list", "CSV"):
        with pytest.raises(ValueError, match=r"a batch at a time.* Add it to the data as a column"):
            fit_formula(f"y ~ {term}", SOURCES[source](sales(), tmp_path))


def test_a_transform_that_learns_needs_data_that_can_be_read_again():
    class Exhaustible:
        rest = iter(pieces(sales()))

        def __iter__(self):
            return self.rest

    with pytest.raises(ValueError, match=r"`center\(x\)` must read the data twice.* Pass a list"):
        fit_formula("y ~ center(x)", iter(pieces(sales())))
    with pytest.raises(ValueError, match="600 rows when first read and 0 when read again"):
        fit_formula("y ~ center(x)", Exhaustible())


def test_text_files_keep_labels_and_take_options(tmp_path):
    path = tmp_path / "größe.csv"
    text = "Report\nzip;größe;y\n01000;1,5;1\n1000;2,5;2\n01000;-;9\n1000;4;5\n01000;3,5;5\n"
    path.write_text(text, "latin-1")
    options = {"sep": ";", "decimal": ",", "encoding": "latin-1", "na": ["-"]}
    got = fit_formula("y ~ C(zip) + größe", path, **options)
    assert (got.names[1:], got.n_missing) == (("C(zip)[T.1000]", "größe"), 1)
    assert_allclose(got.coef, [-1, 2])
    assert_allclose(fit_formula("y ~ I(zip == '01000') + größe", path, **options).coef, [1, 2])


def test_progress_is_reported_for_a_watched_path(tmp_path):
    done = []
    fit_formula("y ~ x", batches.WatchedPath(SOURCES["CSV"](sales(), tmp_path), done.append))
    assert done[-1] == 1


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.ones((3, 2)), TypeError, "`data` must be a frame, .* got ndarray"),
        (["a.csv", "b.csv"], TypeError, "Each item of `data` must be a frame"),
        ([], ValueError, "has no rows"),
        (pd.DataFrame({"x": [], "y": []}), ValueError, "has no rows"),
        ([{"x": [1], "y": [1]}, {"y": [2]}], ValueError, "no column 'x'"),
    ],
)
def test_unusable_data_is_named(data, error, message):
    with pytest.raises(error, match=message):
        fit_formula("y ~ x", data)


def test_a_batch_may_start_with_many_incomplete_rows():
    x = np.arange(3000.0)
    result = fit_formula("y ~ x", {"x": x, "y": np.where(x < 2500, np.nan, 2 * x + 1)})
    assert (result.nobs, result.n_missing) == (500, 2500)
    assert_allclose(result.params, [1, 2])
