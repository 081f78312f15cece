"""Files that were changed at random end in a fit or in an error of one line.

Set FASTOLS_FUZZ_ROUNDS for a longer run.
"""

import contextlib
import csv
import io
import json
import os
import random
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from file_samples import PACKERS

from fastols import Moments, fit_formula
from fastols._inputs.files import delimited

ROUNDS = int(os.environ.get("FASTOLS_FUZZ_ROUNDS", 300))
FRAME = pd.DataFrame(
    {
        "y": [1.5, 2, 4, 3, 9, 7],
        "x": [1, 2, 3, 5, 8, 13],
        "g": pd.Categorical(["EU", "US"] * 3),
        "day": pd.date_range("2024-01-30", periods=6),
    }
)
FORMULAS = ["y ~ x", "y ~ .", "y ~ C(x)", "y ~ x + g", "y ~ C(day)", "y ~ 1"]
PIECES = [
    *(bytes([byte]) for byte in b',;\t| "\r\n\0\xff.-0'),
    *b'NA None "NA" true 1e999 7_1 2024-01-31 12:30 Total y,x "" 99999999999999999999'.split(),
    *("\ufeff".encode(), "\u2028".encode(), "\xa0".encode(), b"\r\n", b"\n\n", b'" "'),
]
VALUES = [
    *(None, True, 0, -1, 1, 2, 2**31, 10**400, 0.5, float("nan"), "", "y", "y ~ x", "1\n2"),
    *([], {}, [[]], [0], [10**9], ["y"], ["y", "y"], [1, "a"], {"seen": [], "order": []}),
]


@contextlib.contextmanager
def clear_errors(case):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            yield
    except Exception as error:
        if not type(error).__module__.startswith(("builtins", "fastols")):
            raise AssertionError(case) from error
        if (
            isinstance(error, UnicodeError)
            or not isinstance(error, ValueError)
            or "\n" in str(error)
        ):
            raise AssertionError(case) from error


def mutated(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        piece = rng.choice([*PIECES, *[b""] * 5, content[rng.randrange(start + 1) : start]])
        piece *= rng.choices([1, 2, 2000], [50, 5, 1])[0]
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 5]) :]
    return content


def flipped(content, rng):
    changed = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        changed[rng.randrange(len(changed))] = rng.randrange(256)
    return bytes(changed)


def test_text_files(tmp_path, monkeypatch):
    rng, n_fits = random.Random(1), 0
    for _ in range(ROUNDS):
        sep, quoting = rng.choice(",,;\t "), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
        clean = FRAME.to_csv(sep=sep, quoting=quoting, index=rng.random() < 0.3, index_label=False)
        content, suffix = mutated(clean.encode(), rng), rng.choice([*PACKERS, *[""] * 20])
        packed = PACKERS.get(suffix, bytes)(content)
        path = tmp_path / f"data.csv{suffix}"
        path.write_bytes(flipped(packed, rng) if suffix and rng.random() < 0.7 else packed)
        monkeypatch.setattr(
            delimited, "_MOST_BLOCK_BYTES", rng.choice([16 + len(content) // 9, 2**20])
        )
        options = rng.choice([{}, {}, {"decimal": ","}, {"encoding": "cp1252"}, {"na": "EU"}])
        fit, formula = None, rng.choice(FORMULAS)
        with clear_errors((content[:1000], suffix, formula, options)):
            fit = fit_formula(formula, path, **options)
        if fit and sep == "," and content.startswith(clean[: clean.index("\n") + 1].encode()):
            # No row is lost, by the count of another parser.
            rows = csv.reader(io.StringIO(content.decode("latin-1"), ""), skipinitialspace=True)
            assert fit.nobs + fit.n_missing == sum(len(row) > 1 for row in rows) - 1, content
            n_fits += 1
    assert n_fits > ROUNDS / 50


def test_parquet_files(tmp_path):
    rng, n_fits = random.Random(2), 0
    clean = FRAME.assign(day=FRAME.day.dt.to_period("D")).to_parquet()
    for _ in range(ROUNDS):
        (path := tmp_path / "data.parquet").write_bytes(content := flipped(clean, rng))
        with clear_errors(content):
            fit_formula(rng.choice(FORMULAS), path)
            n_fits += 1
    assert 0 < n_fits < ROUNDS


def with_one_change(value, rng):
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(VALUES)
    changed = value.copy()
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    changed[key] = with_one_change(value[key], rng)
    if rng.random() < 0.1:
        del changed[key]
    return changed


@pytest.mark.parametrize("formula", [None, "y ~ x + g + C(day)"])
def test_model_files(tmp_path, formula):
    rng, path, n_fits = random.Random(3), tmp_path / "model", 0
    FRAME.to_csv(tmp_path / "day.csv", index=False)
    data = (tmp_path / "day.csv",) if formula else (FRAME[["x"]], FRAME.y)
    Moments(formula=formula).update(*data).save(path)
    with np.load(path) as archive:
        saved = dict(archive)
    for _ in range(ROUNDS):
        header, arrays, name = json.loads(saved["header"].tobytes()), dict(saved), None
        if rng.random() < 0.7:
            header = with_one_change(header | {"version": rng.choice([1, 2, 2])}, rng)
        else:
            values = arrays[name := rng.choice(list(saved)[1:])].copy()
            values[rng.randrange(len(values))] = rng.choice([0, -1, 0.5, 1e9, 1e308, -1e308])
            arrays[name] = rng.choice(
                [values, values, values[1:], values.astype("f2" if abs(values).max() < 9 else "S3")]
            )
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with zipfile.ZipFile(path, "w") as archive:
            for key, array in arrays.items():
                np.save(buffer := io.BytesIO(), array)
                content = buffer.getvalue()
                archive.writestr(
                    f"{key}.npy", mutated(content, rng) if rng.random() < 0.01 else content
                )
        with clear_errors((header, name, arrays.get(name))), np.errstate(over="ignore"):
            moments = Moments.load(path)
            repr(moments), moments.fit().summary()
            if bool(moments.formula) == bool(formula):
                moments.update(*data).save(path)
            n_fits += 1
    assert 0 < n_fits < ROUNDS
