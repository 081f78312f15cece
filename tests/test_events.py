"""`Moments.predict`, and updates of one event."""

import collections
import functools
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from exact import digits, exact_fit

import fastols
from fastols import Moments
from fastols._engine.tracker import Tracker

pytestmark = pytest.mark.filterwarnings("ignore::fastols.DroppedColumnsWarning")

MEMORIES = [{}, {"window": 25}, {"window": 4}, {"halflife": 12}, {"halflife": 0.4}]


def assert_predicts_as_its_fit(moments, x):
    """Ten digits of each coefficient, as the promise measures them, times the row's distance."""
    fit, got = moments.fit(), moments.predict(x)
    sd = np.sqrt(np.diag(moments.scatter) / moments.sum_weights)
    unit = max(sd[-1], *(abs(fit.coef) * sd[:-1]))
    with np.errstate(all="ignore"):
        away = np.where(fit.coef != 0, abs(x - moments.mean_x) / sd[:-1], 0).sum()
    (wanted,) = fit.predict(x[None])
    assert type(got) is float
    assert abs(got - wanted) <= 1e-10 * unit * (1 + away) + 1e-15 * abs(wanted)


def awkward(kind, rng, n=120):
    X, row = rng.normal(size=(n, 7)), np.arange(n)
    signal = X.sum(axis=1)
    match kind:
        case "offsets":
            X = (X + 10.0 ** rng.integers(0, 11, 7)) * 10.0 ** rng.integers(-8, 9, 7)
        case "dummies":
            X[:, 1:5] = np.eye(4)[rng.choice(4, n, p=[0.6, 0.3, 0.07, 0.03])]
        case "rounded sum":
            X += 1000
            X[:, 3] = X[:, 0] / 3 + X[:, 1]
        case "copy for a while":
            X[:, 2] = np.where((row > 40) & (row < 60), X[:, 2], X[:, 0])
        case "near copy":
            X[:, 2] = X[:, 0] + 1e-8 * X[:, 2]
        case "constant for a while":
            X[:50, 1], X[70:, 4], X[:, 5] = 0.1, 0, 0
        case "outliers":
            X[30, 2], X[50], signal[70] = 1e25, 1e9, 1e30
        case "tiny at first":
            X[:30, 1] *= 1e-40
        case "noise":
            X[:, 4] = np.sin(np.pi * row)
        case "float32":
            X[:, 3] = X[:, 0] / 3 + X[:, 1]
            X = X.astype(np.float32)
    return X, signal + rng.normal(size=n)


KINDS = ["plain", "offsets", "dummies", "rounded sum", "copy for a while", "near copy"]
KINDS += ["constant for a while", "outliers", "tiny at first", "noise", "float32"]


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("memory", MEMORIES, ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_every_prediction_is_that_of_the_fit(rng, kind, memory, ridge):
    X, y = awkward(kind, rng)
    moments = Moments(ridge=ridge, **memory).update(X[0], y[0])
    for x, target in zip(X[1:], y[1:], strict=True):
        assert_predicts_as_its_fit(moments, x)
        moments.update(x, target)


@pytest.mark.parametrize("seed", range(30))
def test_any_sequence_of_steps_predicts_as_the_fit(seed):
    rng = np.random.default_rng(seed)
    X, y = awkward(rng.choice(KINDS), rng, 400)
    memory, at = MEMORIES[seed % 5], 1
    moments = Moments(missing="drop", ridge=rng.choice([0, 0, 1e-6, 50]), **memory)
    moments.update(X[0], y[0])
    while at < 300:
        rows = slice(at, at := at + rng.choice([1, 1, 1, 1, 3, 70]))
        weights = rng.choice([0, 1e-9, 1, 1, 1, 7, 1e12], len(y[rows])) if seed % 3 else None
        moments.update(X[rows], np.where(rng.random(len(y[rows])) < 0.1, np.nan, y[rows]), weights)
        if rng.random() < 0.2 and "window" not in memory:
            moments.decay(rng.choice([0.99, 0.5, 1e-20]))
        if moments.nobs and rng.random() < 0.8:
            assert_predicts_as_its_fit(moments, X[at])


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize("memory", [{}, {"window": 150}, {"halflife": 300}], ids=str)
def test_events_seldom_solve_again_even_with_few_rows_or_dependent_columns(
    rng, monkeypatch, memory, ridge
):
    X, y = rng.normal(size=(400, 60)), rng.normal(size=400)
    X[:, :3], X[:, 9] = np.eye(3)[rng.integers(0, 3, 400)], 0
    solves, solve = [], Tracker.of
    monkeypatch.setattr(Tracker, "of", lambda *given: solves.append(1) or solve(*given))
    moments = Moments(ridge=ridge, **memory).update(X[0], y[0])
    for x, target in zip(X[1:], y[1:], strict=True):
        assert_predicts_as_its_fit(moments, x)
        moments.update(x, target)
    assert 1 <= len(solves) <= 20


def test_predictions_keep_ten_digits_of_the_exact_ones(rng):
    X = 1e9 + rng.normal(size=(3000, 4))
    X[:, 3] = X[:, 0] + 1e-5 * rng.normal(size=3000)
    y, moments = X @ [1, -2, 3, -2] + rng.normal(size=3000), Moments()
    for x, target in zip(X, y, strict=True):
        moments.update(x, target).predict(x)
    params = exact_fit(X, y).params
    exact = params[0] + sum(b * type(b)(value) for b, value in zip(params[1:], X[0], strict=True))
    assert digits(moments.predict(X[0]), [exact], [1]) >= 10


NAMES = ["a", "b", "c"]
SPELLINGS = {
    "dict": lambda x: dict(zip(NAMES, x.tolist(), strict=True)),
    "reversed dict": lambda x: dict(zip(NAMES[::-1], x[::-1], strict=True)),
    "ints": lambda x: dict(zip(NAMES, map(int, x), strict=True)),
    "series": lambda x: pd.Series(x, NAMES),
    "named tuple": lambda x: collections.namedtuple("Row", NAMES[::-1])(*x[::-1]),
    "list": lambda x: x.tolist(),
    "tuple": lambda x: tuple(map(int, x)),
    "array": lambda x: x,
    "strided": lambda x: np.repeat(x, 2)[::2],
    "int16": lambda x: x.astype(np.int16),
    "big-endian": lambda x: x.astype(">f8"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_of_an_event_is_the_same(rng, spell):
    X, y = rng.integers(-9, 9, (30, 3)).astype(float), rng.normal(size=30)
    ours, plain = (Moments().update(pd.DataFrame(X[:5], columns=NAMES), y[:5]) for _ in range(2))
    for x, target in zip(X[5:], y[5:], strict=True):
        assert ours.predict(spell(x)) == pytest.approx(plain.fit().predict([x])[0], abs=1e-13)
        ours.update(spell(x), target, 2)
        plain.update([x], [target], [2])
    assert pickle.dumps(ours) == pickle.dumps(plain)


def test_keys_need_not_be_text_and_spare_ones_are_only_for_predictions():
    moments = Moments()
    for x in ([1, 0], [2, 1], [3, 0], [4, 2]):
        moments.update(dict(enumerate(x)), 1 + 2 * x[0] + 3 * x[1])
    assert moments.predict({1: 1, 0: 5, "id": "x"}) == moments.predict({"0": 5, "1": 1}) == 14
    with pytest.raises(ValueError, match=r"has the unknown \['id'\]"):
        moments.update({0: 1, 1: 1, "id": 2}, 1.0)


def test_long_integers_in_events_keep_every_digit():
    moments = Moments()
    for step in range(9):
        moments.update({"ns": 2**62 + step, "other": step % 2 * 0.5}, 3.0 * step)
    assert moments.fit().coef == pytest.approx([3, 0], abs=1e-12)


def test_with_one_feature_a_vector_is_a_batch():
    moments = Moments().update({"x": [1, 2, 3]}, [3, 5, 7])
    for event in (4, 4.0, np.float32(4), np.array(4.0), {"x": 4}, pd.Series({"x": 4, "z": 0})):
        assert moments.predict(event) == 9.0
        assert type(moments.predict(event)) is float
    for batch in ([4], np.array([4.0]), pd.Series([4], name="x"), {"x": [4]}, [[4]]):
        assert moments.predict(batch).tolist() == [9.0]


def test_batches_and_several_targets(rng):
    import dask.array as da

    X, Y = rng.normal(size=(200, 3)), rng.normal(size=(200, 2))
    moments = Moments().update(X, Y)
    for row in range(3):
        wanted = moments.update(X[row : row + 1], Y[row : row + 1]).fit().predict(X)
        assert np.array_equal(moments.predict(X), wanted)
        assert moments.predict(X[:2]) == pytest.approx(wanted[:2], abs=1e-13)
        assert moments.predict(X[0]) == pytest.approx(wanted[0], abs=1e-13)
    assert np.array_equal(moments.predict(da.from_array(X)).compute(), wanted)
    assert moments.predict(X[:0]).shape == (0, 2)


def test_before_the_first_row_only_a_penalty_predicts():
    for moments in (Moments(ridge=1), Moments(ridge=1, formula="y ~ a", window=9)):
        assert moments.predict({"a": 1.5}) == 0.0
        assert moments.predict({"a": [1, 2]}).tolist() == [0, 0]
    assert Moments(ridge=1).update([[1, 2]], [[3, 4]]).decay(0).predict([5, 6]).tolist() == [0, 0]
    with pytest.raises(ValueError, match="no rows of positive weight yet"):
        Moments().predict({"a": 1.5})


@pytest.mark.parametrize("memory", [{}, {"window": 9}, {"halflife": 9}], ids=str)
@pytest.mark.parametrize(
    ("event", "message"),
    [
        (({"a": 1.0, "b": np.nan}, 1.0), "`X` has NaN .* column 'b'"),
        ((np.array([1, np.inf]), 1.0), "`X` has inf at row 0, column 1"),
        (({"a": 1.0, "b": 1.0}, np.nan), "`y` has NaN"),
        (({"a": 1.0, "b": 1.0}, 1.0, -1), "negative weight -1"),
        (({"a": 1.0}, 1.0), r"lacks \['b'\]"),
        (({"a": 1.0, "b": "2"}, 1.0), "must hold numbers"),
        (([1.0, 2.0, 3.0], 1.0), "has 3 column"),
    ],
)
def test_a_bad_event_changes_nothing(rng, memory, event, message):
    moments = Moments(**memory).update({"a": rng.random(5), "b": rng.random(5)}, rng.random(5))
    saved, predicted = pickle.dumps(moments), moments.predict([1, 2])
    with pytest.raises(ValueError, match=message):
        moments.update(*event)
    assert (pickle.dumps(moments), moments.predict([1, 2])) == (saved, predicted)
    assert np.isnan(moments.predict({"a": None, "b": 1}))


FORMULAS = ["y ~ a + b", "y ~ a * shop + open", "y ~ C(day, Sum) + a:b", "y ~ shop + a - 1"]
FORMULAS += ["y ~ np.log(b) + C(shop, Treatment('c'))", "y + b ~ a", "y ~ 1", "y ~ i(day, shop)"]


@pytest.mark.parametrize("ridge", [0.0, 0.3])
@pytest.mark.parametrize("memory", [{}, {"window": 20}, {"halflife": 9}], ids=str)
@pytest.mark.parametrize("formula", FORMULAS)
def test_events_of_a_formula_are_its_rows(rng, formula, memory, ridge):
    n = 36
    data = pd.DataFrame({name: rng.random(n) + 1 for name in ("y", "a", "b", "w")})
    data = data.assign(shop=[*"cbbb"] * 6 + [*"abc"] * 4, day=[2, 1, 3] * 12, open=data.a > 1.4)
    data.loc[30, "y"] = np.nan
    ours, batched = (Moments(formula=formula, weights="w", ridge=ridge, **memory) for _ in range(2))
    ours.update(data[:18])
    for row, event in enumerate(data[18:].to_dict("records"), 18):
        if row == 24 and "shop" in formula:
            with pytest.raises(ValueError, match="'a', which is not one of the model's levels"):
                ours.predict(event)
            assert np.isnan(ours.predict(event, unseen="nan")).all()
        else:
            wanted = ours.fit().predict(data[row : row + 1])[0]
            assert ours.predict(event) == pytest.approx(wanted, abs=1e-10)
        ours.update(event)
    assert ours.predict(data) == pytest.approx(batched.update(data).predict(data), abs=1e-9)
    assert (ours.n_missing, ours.nobs) == (1, pytest.approx(batched.nobs))


def test_a_formula_takes_the_rows_of_a_frame():
    data = pd.DataFrame({"y": [3, 5, 8, 9], "x": [1, 2, 3, 4], "shop": [*"abab"]})
    wanted = fastols.fit_formula("y ~ x + shop", data).predict(data)
    for rows in (list(data.itertuples()), [row for _, row in data.iterrows()]):
        moments = functools.reduce(Moments.update, rows, Moments(formula="y ~ x + shop"))
        assert list(map(moments.predict, rows)) == pytest.approx(wanted)


def test_threads_predict_and_learn_at_once(rng):
    X, moments, errors = rng.normal(size=(4, 500, 3)), Moments(), []
    moments.update(X[0], X[0] @ [1, 2, 3])

    def serve(rows):
        for x in rows:
            errors.append(moments.predict(x) - x @ [1, 2, 3])
            moments.update(x, x @ [1, 2, 3])

    threads = [threading.Thread(target=serve, args=(rows,)) for rows in X]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert moments.nobs == 2500
    assert np.abs(errors).max() < 1e-13
    assert moments.fit().ssr == pytest.approx(0, abs=1e-20)


@pytest.mark.parametrize("weight", [1e16, 1e22])
def test_a_fading_stream_restores_the_penalty_of_a_feature_that_only_light_rows_have(rng, weight):
    X, y = np.c_[np.zeros(80), rng.normal(size=80)], rng.normal(size=80)
    X[:20:3, 0] = 1
    moments = Moments(halflife=30, ridge=1.0).update(X[:20], y[:20])
    for x, target in zip(X[20:], y[20:], strict=True):
        wanted = moments.update(x, target, weight).fit().predict([[1.0, 0.0]])[0]
        assert moments.predict([1.0, 0.0]) == pytest.approx(wanted, abs=1e-11)
