"""Streams that forget and predict, held to the tests that every route passes."""

import functools
from unittest import mock

import numpy as np
import pytest
import test_agreement as agreement
from hypothesis import given, settings
from hypothesis import strategies as st
from routes import IN_MEMORY, ROUTES, TABLES, Answer, Route

from fastols import Moments


def streamed(option, has_formula, problem):
    """A window's first rows leave it again, and a half-life is too long to show."""
    n_rows = len(problem.X)
    options = {option: n_rows if option == "window" else 1e300, "missing": problem.missing}
    if has_formula:
        options |= {"formula": problem.formula, "weights": problem.weights_name}
    moments, last = Moments(**options), problem[-2:]
    rows = last.features if has_formula else last.arguments[0]
    pieces = [problem[cut] for cut in np.split(np.arange(n_rows), [max(n_rows - 2, 0), n_rows - 1])]
    for piece in [problem[::2]] * (option == "window") + [
        piece for piece in pieces if len(piece.X)
    ]:
        moments = problem.kept(moments)
        if moments.nobs and np.ndim(rows) != 1:
            moments.predict(rows)
        moments.update(piece.data, again=True) if has_formula else moments.update(*piece.arguments)
    fit = moments.fit()
    return Answer(fit.coef, fit.intercept, np.asarray(moments.predict(rows)), fit.bse, fit.nobs)


STREAMS = {
    f"{option}, {kind}": Route(
        functools.partial(streamed, option, kind == "formula"), sources, intercepts=intercepts
    )
    for option in ("window", "halflife")
    for kind, sources, intercepts in [
        ("arrays", IN_MEMORY, (True,)),
        ("formula", list(TABLES), (True, False)),
    ]
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with mock.patch.dict(ROUTES, STREAMS):
        yield tmp_path_factory.mktemp("streams")


@pytest.mark.parametrize("shape", agreement.SHAPES)
@pytest.mark.parametrize("name", STREAMS)
@settings(agreement.SEEDED, max_examples=settings().max_examples // 15)
@given(data=st.data())
def test_a_stream_gives_the_fit_of_every_route(folder, name, shape, data):
    agreement.test_every_route_gives_the_same_fit.hypothesis.inner_test(folder, name, shape, data)


@pytest.mark.parametrize("name", STREAMS)
@settings(agreement.SEEDED, max_examples=settings().max_examples // 10)
@given(data=st.data())
def test_a_stream_refuses_the_values_that_every_route_does(folder, name, data):
    agreement.test_every_route_refuses_the_same_values.hypothesis.inner_test(folder, name, data)
