"""A summary and its schema as plain values, which files and pickles keep.

This is the format that docs/file-format.md describes. Unlike a summary's buffer, it is stable.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._engine.moments.summary import Summary, new_summary, row_start
from .._engine.rows.block import MEAN_DECAY, N_ROWS, SQUARED_DECAY
from .._inputs.schema import Schema

VERSION = 2

State = dict[str, Any]

_COLUMN_KEYS = ("n_cols", "features", "target_shape", "targets")


def _arrays(summary: Summary) -> dict[str, NDArray[np.float64]]:
    """Return views of everything in a summary."""
    pairs = {"mean": summary.mean, "squares": summary.squares, "scatter": summary.scatter.entries}
    return {
        "tally": summary.tally[: MEAN_DECAY + 1],
        "exponent": summary.exponent,
        "slack": summary.slack,
        "eps": summary.eps,
        "was_large": summary.was_large,
        **{
            f"{name}_{word}": getattr(pair, word)
            for name, pair in pairs.items()
            for word in ("hi", "lo")
        },
    }


def to_state(summary: Summary | None, schema: Schema | None, **settings: Any) -> State:
    """Return a dict of JSON values and, under "arrays", a dict of float64 vectors."""
    return {
        "version": VERSION,
        "formula": schema and schema.design and schema.design.to_state(),
        **settings,
        "columns": schema and {key: getattr(schema, key) for key in _COLUMN_KEYS},
        "arrays": {} if summary is None else _arrays(summary),
    }


def check_version(version: object) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version, {version!r}, is not valid")
    if version > VERSION:
        raise ValueError(
            f"it is in format version {version}, and this fastols reads up to {VERSION}. Upgrade "
            "fastols"
        )


def migrated(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a state of any version as the current one. It may have only some of the keys."""
    check_version(state["version"])
    if state["version"] == VERSION:
        return state
    new = {**state, "version": VERSION}
    if isinstance(formula := state.get("formula"), dict):
        from .._inputs.formula.version_1 import migrated_formula

        new["formula"] = migrated_formula(formula)
    if arrays := state.get("arrays"):  # whose rows count as if they had not decayed
        tally = np.concatenate([arrays["tally"], arrays["tally"][:1], [1.0]])
        new["arrays"] = {**arrays, "tally": tally, "was_large": np.zeros_like(arrays["eps"])}
    if "options" in state:  # the table of many fits lacked its row for decay
        new["table"] = np.insert(state["table"], 2 * state["options"]["n_terms"] + 9, 0.0, axis=0)
    return new


def from_state(state: Mapping[str, Any], n_terms: int | None = None) -> tuple[Summary, Schema]:
    """Undo `to_state`. Give `n_terms` if the summary has only some of the schema's features."""
    state = migrated(state)
    schema = read_schema(state)
    n_terms = n_terms or 1 + schema.n_cols
    size, arrays = n_terms + schema.n_targets, state["arrays"]
    if arrays["scatter_hi"].shape != (row_start(size, n_terms),):  # before anything is allocated
        raise ValueError("its sums do not match its columns")
    summary = new_summary(n_terms, size)
    for name, view in _arrays(summary).items():
        saved = arrays[name]
        if saved.shape != view.shape or saved.dtype.str[1:] != "f8":
            raise ValueError(f"its array {name!r} is damaged")
        view[:] = saved
    # No sums give these, and the kernels assume as much.
    powers = summary.exponent
    if (
        not np.isfinite(summary.data).all()
        or (powers % 1).any()
        or abs(powers).max() > 2**30
        or min(summary.slack.min(), summary.eps.min()) < 0
    ):
        raise ValueError("its sums are damaged")
    if summary.tally[N_ROWS] > 0 and summary.tally[SQUARED_DECAY : MEAN_DECAY + 1].min() <= 0:
        raise ValueError("its array 'tally' is damaged")
    return summary, schema


def read_schema(state: Mapping[str, Any]) -> Schema:
    state = migrated(state)
    n_cols, features, target_shape, targets = (state["columns"][field] for field in _COLUMN_KEYS)
    schema = Schema(
        n_cols, features and tuple(features), tuple(target_shape), targets and tuple(targets)
    )
    counts = (n_cols, *target_shape)
    if not (
        len(target_shape) < 2
        and all(type(count) is int and count >= 0 for count in counts)
        and _are_sound(features, n_cols)
        and _are_sound(targets, schema.n_targets)
    ):
        raise ValueError("its list of columns is damaged")
    if state.get("formula") is None:
        return schema
    from .._inputs.formula.design import Design

    design = Design.from_state(state["formula"])
    made = Schema.of_design(design)
    # A fit on chosen columns has only some of the design's.
    if made.targets != schema.targets or not set(schema.feature_names) <= set(design.names):
        raise ValueError("its columns are not those of its formula")
    return schema._replace(features=schema.feature_names, design=design)


def _are_sound(names: Any, count: int) -> bool:
    """Return whether saved names, if there are any, are so many distinct strings."""
    return names is None or (len(set(names)) == count and all(type(name) is str for name in names))
