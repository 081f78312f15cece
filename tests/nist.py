"""The NIST Statistical Reference Datasets for linear regression, read from outside the project."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

VARIABLE = "FASTOLS_REFERENCE_DATA"

# The degree of each polynomial model. Longley has six separate features instead.
DEGREES = {"Norris": 1, "Pontius": 2, "NoInt1": 1, "NoInt2": 1, "Filip": 10, "Longley": None}
DEGREES |= {f"Wampler{number}": 5 for number in range(1, 6)}
PERFECT = ("Wampler1", "Wampler2")  # which have no residual


@dataclass
class Problem:
    name: str
    x: np.ndarray
    X: np.ndarray  # the powers of x as np.vander rounds them, without the ones
    y: np.ndarray
    intercept: bool
    certified: list  # NIST's coefficients for the decimal data
    exact: dict  # the solution for X and y as float64 holds them


def load(name):
    folder = Path(os.environ[VARIABLE], "nist")
    lines = (folder / f"{name}.dat").read_text().splitlines()
    data = np.loadtxt(lines[60:])
    x, degree = data[:, 1], DEGREES[name]
    X = np.vander(x, degree + 1, increasing=True)[:, 1:] if degree else data[:, 1:]
    certified = [line.split()[1] for line in lines[:60] if re.match(r"\s*B\d+\s+-?\d", line)]
    solutions = json.loads((folder / "exact.json").read_text())[name]
    exact = solutions.get("vander") or solutions["exact_powers"]
    return Problem(name, x, X, data[:, 0], not name.startswith("NoInt"), certified, exact)
