"""Any text for a formula, a length of time or a hypothesis ends in a result or a clear error.

FASTOLS_FUZZ_SECONDS makes each test run that long, from a new seed.
"""

import os
import random
import re
import time

import numpy as np
import pandas as pd
import pytest

from fastols import Moments, fit, fit_formula, fit_rolling
from fastols._inputs.formula.interpreted import Python
from fastols._inputs.formula.parse import Formula

pytestmark = pytest.mark.filterwarnings("ignore")

SECONDS = float(os.environ.get("FASTOLS_FUZZ_SECONDS", 0))
X, Y, Z = np.random.default_rng(0).normal(size=(3, 30))
ROWS = np.arange(30)
FRAME = pd.DataFrame(
    {
        "y": Y,
        "x": np.where(ROWS == 4, np.nan, X),
        "z": Z.astype(np.float32),
        "n": pd.array([None, *(2**60 + ROWS[1:] % 5)], "Int64"),
        "g": np.array(["a", "b", "c"])[ROWS % 3],
        "f": ROWS % 2 == 0,
        "day": pd.date_range("2024", periods=30),
        "a b": ROWS % 4,
    }
)
ODD = [*"()[]{},:~|=.`'\"\\#@!;_ \n\0é²٣", "1e999", "9" * 400, "9" * 5000, "-", "**", "class", "if"]


def survives(write, run, n_texts):
    """Run texts from a grammar, half of them damaged. Some must work, and some must not."""
    rng = random.Random(None if SECONDS else 0)
    end, outcomes = time.monotonic() + SECONDS, []
    while len(outcomes) < n_texts or time.monotonic() < end:
        tokens = write(rng)
        while tokens and rng.random() < 0.5:
            at = rng.randrange(len(tokens))
            tokens[at : at + rng.randrange(2)] = rng.choices(ODD + tokens, k=rng.randrange(2))
        text, start = rng.choice(["", " "]).join(tokens), time.process_time()
        try:
            run(text)
            outcomes.append(True)
        except ValueError as error:
            message = str(error)
            assert re.fullmatch(r"[^\n]+\.\)?", message), (text, message)
            outcomes.append(False)
        except Exception as error:
            raise AssertionError(text) from error
        assert time.process_time() - start < 20, text  # which allows for compiling a kernel
    assert 0.05 < np.mean(outcomes) < 0.95


def column(rng):
    return [rng.choice(["x", "z", "n", "g", "f", "day", "`a b`"])]


def constant(rng):
    return [
        rng.choice(
            [
                "0",
                "1",
                "2",
                "3",
                "-1",
                "0.5",
                "1e300",
                str(2**60),
                "'a'",
                "None",
                "True",
                "[0, 1]",
                "[]",
                "np.nan",
            ]
        )
    ]


def expression(rng, depth):
    if depth == 0:
        return rng.choice([column, column, constant])(rng)
    a, b = expression(rng, rng.randrange(depth)), expression(rng, rng.randrange(depth))
    if rng.random() < 0.5:
        return ["(", *a, rng.choice([*"+-*/%<>&|", "**", "//", "==", "!="]), *b, ")"]
    name, *options = rng.choice(
        [
            *([name] for name in ("log", "np.abs", "np.floor", "center", "scale", "I", "C", "-")),
            *([name, ",", *b] for name in ("np.maximum", "np.isin", "np.round", "poly", "scale")),
            *([name, ",", *b, ",", *constant(rng)] for name in ("np.where", "np.clip")),
            *(
                [name, ",", rng.choice(["df", "knots", "degree"]), "=", *constant(rng)]
                for name in ("bs", "cr", "cc")
            ),
            ["C", ",", rng.choice(["Treatment", "Sum", "Poly", "Diff"]), "(", *constant(rng), ")"],
            ["C", ",", rng.choice(["levels=", ""]), *constant(rng)],
        ]
    )
    return [name, "(", *a, *options, ")"]


def terms(rng, depth):
    if depth == 0:
        factor = ["I", "(", *expression(rng, 2), ")"]
        return rng.choice(
            [column(rng), column(rng), factor, expression(rng, 2), [rng.choice("01.")]]
        )
    a, b = terms(rng, rng.randrange(depth)), terms(rng, rng.randrange(depth))
    if rng.random() < 0.2:
        return ["(", *a, "+", *b, ")", "**", rng.choice(["2", "3", "99"])]
    return [*a, rng.choice("+++-*:/"), *b]


def test_formulas():
    """A `Moments` runs no Python. Only what is made of known functions goes to `fit_formula`."""

    def run(text):
        try:
            Moments(formula=text).update(FRAME).fit().predict(FRAME)
        except ValueError as error:
            if "a batch at a time" not in str(error) and "all the rows" not in str(error):
                raise
            nodes = Formula.parse(text, list(FRAME), {}, trusted=False)
            factors = [*nodes.targets, *nodes.factors.values()]
            if any(isinstance(node, Python) for each in factors for node in each.expression.walk()):
                raise
            fit_formula(text, FRAME).predict(FRAME)

    survives(lambda rng: ["y", "~", *terms(rng, 3)], run, 400)


def test_parts_after_a_bar():
    def write(rng):
        a, b, c, d = (column(rng) for _ in range(4))
        study = ["i", "(", *a, *rng.choice([[], [",", *b]]), ",", "ref", "=", *constant(rng), ")"]
        effects = rng.choice([[], ["|", *c], ["|", *c, rng.choice("+^"), *d]])
        instruments = rng.choice([[], ["|", *column(rng), "~", *terms(rng, 1)]])
        return ["y", "~", *rng.choice([study, terms(rng, 1)]), *effects, *instruments]

    def run(text):
        formula = Formula.parse(text, list(FRAME), {}, trusted=False)
        if any(isinstance(node, Python) for node in formula.nodes):
            raise ValueError("It is left to Python.")
        fit_formula(text, FRAME).predict(FRAME, unseen="nan")

    survives(write, run, 400)


def test_conditions():
    def write(rng, depth=2):
        if not depth:
            comparison = rng.choice(["<", ">=", "==", "!=", " in "])
            return [*expression(rng, rng.randrange(2)), comparison, *constant(rng)]
        a, b = write(rng, rng.randrange(depth)), write(rng, rng.randrange(depth))
        return rng.choice([a, ["!", "(", *a, ")"], [*a, rng.choice("&|"), *b]])

    survives(write, lambda text: fit_formula("y ~ z", FRAME, where=text), 400)


def test_lengths_of_time():
    def write(rng):
        counts, units = (
            ["0", "1", "30", "1.5", "0.000001", "9" * 30],
            ["ns", "s", "m", "h", "d", "W", "y"],
        )
        return [rng.choice(part) for _ in range(rng.randrange(1, 4)) for part in (counts, units)]

    def run(text):
        fit_rolling(X, Y, text, times=FRAME.day)
        fit_rolling(X, Y, halflife=text, times=FRAME.day)

    survives(write, run, 300)


def test_hypotheses():
    result = fit({"x": X, "a b": Z, "g[T.b]": ROWS % 2, "1": ROWS}, Y)

    def side(rng, depth):
        if depth == 0:
            return [rng.choice([*result.names, "g", "0", "2", "1e308", "1e-320"])]
        return [
            "(",
            *side(rng, rng.randrange(depth)),
            rng.choice("++--*/"),
            *side(rng, rng.randrange(depth)),
            ")",
        ]

    def write(rng):
        equations = [
            [*side(rng, rng.randrange(3)), "=", *side(rng, 0), ","]
            for _ in range(rng.randrange(1, 3))
        ]
        return [token for equation in equations for token in equation][:-1]

    survives(write, result.wald_test, 600)
    with pytest.raises(ValueError, match="too large"):
        result.wald_test("x" + " + x" * 100_000)
