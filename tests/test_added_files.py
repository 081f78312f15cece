"""A `Moments` takes each file once."""

import contextlib
import pickle
from pathlib import Path

import pandas as pd
import pytest
from file_samples import refusal, save, save_parquet
from numpy.testing import assert_allclose

from fastols import Moments, fit_formula
from fastols._inputs.batches import WatchedPath

SAMPLES = Path(__file__).with_name("data").resolve()
MONDAY, TUESDAY = "y,x\n1,1\n3,2\n", "y,x\n4,3\n9,4\n8,5\n"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def model():
    return Moments(formula="y ~ x").update(save(MONDAY, "1.csv"))


def skipping(name):
    return pytest.warns(UserWarning, match=f"Skipped '[^,]*{name}', whose rows were already added")


@pytest.mark.parametrize("name", ["1.csv", "copy.csv", "1.csv.gz"])
def test_a_file_is_known_by_its_contents(model, name):
    model.save("model")
    for copy in (Moments.load("model"), pickle.loads(pickle.dumps(model)), model.decay(1)):
        with skipping(name):
            assert copy.update(save(MONDAY, name)).nobs == 2
    assert model.update(name, again=True).update(save(TUESDAY, name)).nobs == 7


def test_other_rows_of_a_file_are_never_skipped_as_added(model):
    with skipping("1.csv"):
        model.update("1.csv", where="x > 1")
    model.update(save(TUESDAY, "2.csv"), where="x < 4").save("model")
    for copy in (Moments.load("model"), model):
        for where in (None, "x >= 4"):
            assert "already added where 'x < 4'" in refusal(copy.update, "2.csv", where=where)
        assert copy.update("2.csv", where="x >= 4", again=True).nobs == 5
        for where in ("x < 4", "x >= 4"):
            with skipping("2.csv"):
                assert copy.update("2.csv", where=where).nobs == 5


def test_a_glob_adds_its_new_files(model):
    save(TUESDAY, "2.csv"), save(TUESDAY, "3.csv")
    with skipping("1.csv"):
        assert_allclose(model.update("*.csv").fit().bse, fit_formula("y ~ x", "*.csv").bse)


def test_the_same_bytes_in_another_partition_are_new_rows():
    model = Moments(formula="y ~ g")
    for name in ("out/g=a/0.parquet", "out/g=b/0.parquet"):
        save_parquet(name, y=[1, 2])
        with skipping("0.parquet") if model.nobs else contextlib.nullcontext():
            model.update("out")
    assert (model.nobs, model.names) == (4, ("g[T.b]",))


def test_a_file_that_has_grown_raises(model):
    assert "would count twice" in refusal(model.update, save(MONDAY + "5,5\n", "1.csv"))
    assert model.update(save("y,x\n", "2.csv")).update(save(TUESDAY, "2.csv")).nobs == 5


def test_a_failed_update_records_nothing(model):
    path = save(TUESDAY + "?,6\n", "2.csv")
    refusal(model.update, path)
    growing = WatchedPath(save(TUESDAY, "3.csv"), lambda _: save(TUESDAY + "1,1\n", "3.csv"))
    assert "changed while it was read" in refusal(model.update, growing)
    assert model.update(path, na="?").update(save(TUESDAY, "3.csv")).nobs == 8


def test_a_merge_has_the_files_of_both_and_none_twice(model):
    both = model.merge(Moments(formula="y ~ x").update(save(TUESDAY, "2.csv")))
    with skipping("2.csv"):
        both.update("2.csv")
    assert "both hold the same 1 file(s)" in refusal(both.merge, model)
    assert both.merge(model, again=True).nobs == 7


def test_files_are_forgotten_only_with_all_their_rows(model):
    with skipping("1.csv"):
        assert model.decay(0.5).update("1.csv").nobs == 1
    assert model.decay(0).update("1.csv").nobs == 2


def test_levels_that_are_listed_or_known_are_no_gaps():
    path = save("y,region\n1,NA\n3,EU\n")
    listed = fit_formula("y ~ C(region, levels=['EU', 'NA'])", path)
    known = Moments(formula="y ~ region").update({"y": [1], "region": ["NA"]}).update(path).fit()
    for fit in (listed, known, fit_formula("y ~ region", path, keep_default_na=False)):
        assert_allclose(fit.params, [3, -2])


def test_version_1_keeps_its_spellings_and_its_dates_and_starts_a_record():
    """The sample was read with na="?" from these two rows, and one with a gap."""
    model = Moments.load(SAMPLES / "files-version-1.npz")
    path = save("y,day\n1,2024-01-30\n3,2024-01-31\n?,2024-01-31\nNA,2024-01-31\n")
    assert (model.update(path).nobs, model.n_missing) == (4, 3)
    assert (model.names, model.fit().params.tolist()) == (("day[T.2024-01-31]",), [1, 2])
    with skipping("data.csv"):
        model.update(path)


def test_version_2_keeps_loading():
    """The sample was made as `wanted` is."""
    path = save(
        "y,x,region,dose\n3,1,NA,0.5\n8,2,EU,1\n7,3,NA,1\n?,3,EU,1\n16,4,EU,0.5\n13,5,NA,0.5\n"
        "21,7,EU,1\n"
    )
    wanted = Moments(formula="y ~ x + region + C(dose)")
    wanted.update(path, na="?", keep_default_na=False).decay(0.5)
    wanted.update({"y": [20, 31], "x": [8, 9], "region": ["NA", "EU"], "dose": [1, 0.5]})
    loaded = Moments.load(SAMPLES / "formula-version-2.npz")
    with skipping("data.csv"):
        loaded.update(path)
    more = save("y,x,region,dose\n9,1,null,1\n?,2,EU,1\n", "more.csv")
    got, fit = loaded.update(more).fit(), wanted.update(more).fit()
    assert (got.names, got.nobs, got.n_missing) == (fit.names, 6, fit.n_missing)
    assert "region[T.null]" in got.names
    assert_allclose([got.params, got.bse], [fit.params, fit.bse], rtol=1e-12, equal_nan=False)


def arrive(store, y):
    Path(f"sales/store={store}").mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"y": [y]}).to_parquet(f"sales/store={store}/{y}.parquet")


@pytest.mark.filterwarnings("ignore:Skipped")
@pytest.mark.parametrize("nights", [["A1 007"], ["A1", "007"], ["007", "A1"]])
@pytest.mark.parametrize("last", ["sales", "sales/*/5.parquet"])
def test_a_partition_stays_one_level_from_night_to_night(nights, last):
    model = Moments(formula="y ~ store - 1")
    for stores in nights:
        for store in stores.split():
            arrive(store, {"007": 1, "A1": 10}[store])
        model.update("sales")
    arrive("007", 5)
    assert_allclose(model.update(last).fit().params, [3, 10])


@pytest.mark.filterwarnings("ignore:Skipped")
def test_new_partitions_have_the_type_of_the_whole_folder():
    model = Moments(formula="y ~ 1")
    for y, store in enumerate(["A1", "007", "__HIVE_DEFAULT_PARTITION__", "007"]):
        arrive(store, y)
        model.update("sales", where="store == '007'")
    assert model.nobs == 2
