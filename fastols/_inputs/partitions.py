"""Run a function over the matching partitions of Dask collections."""

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array
import numpy as np

from .._engine.rows.faults import BadValueError
from .._engine.threads import one_thread
from .arrays import is_dask

_FAN_IN = 16


def _is_frame(value: Any) -> bool:
    return is_dask(value) and not isinstance(value, dask.array.Array)


def _lead(arguments: dict[str, Any]) -> str:
    """Return which argument the others are cut to match: the first frame, or else Dask array."""
    return max(arguments, key=lambda name: (_is_frame(arguments[name]), is_dask(arguments[name])))


def _alone(held: list[Callable[..., Any]], *arguments: Any) -> Any:
    with one_thread():  # Dask already keeps the cores busy
        return held[0](*arguments)


def over_partitions(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any]:
    """Return a delayed call of `function` on each partition. None and scalars go to every call."""
    # As a node of its own, the function and the tables that it holds go to each worker only once.
    held = dask.delayed([function], traverse=False)
    spread = {
        name: value
        for name, value in arguments.items()
        if value is not None and not np.isscalar(value)
    }
    frames = {name: value for name, value in spread.items() if _is_frame(value)}
    if len(frames) == len(spread):
        return _over_frames(_alone, [held, *arguments.values()], frames)

    lead = _lead(spread)
    others = {name: _whole_rows(v, name) for name, v in spread.items() if name not in frames}
    if frames:
        together = _over_frames(_as_tuple, list(frames.values()), frames)
        blocks = {name: [parts[j] for parts in together] for j, name in enumerate(frames)}
        lengths = (np.nan,) * len(together)
    else:
        leader = others.pop(lead)
        blocks, lengths = {lead: _blocks(leader)}, leader.chunks[0]
    for name, value in others.items():
        is_alike = is_dask(value) and value.numblocks[0] == len(lengths)
        if is_alike and np.isnan([*lengths, *value.chunks[0]]).any():
            blocks[name] = _blocks(value)  # such as a part of one frame; each task checks its rows
            continue
        if np.isnan(lengths).any():
            lengths = dask.compute(*map(dask.delayed(len), blocks[lead]))
        blocks[name] = _cut(value, lengths, name, lead)

    def call(index: int) -> Any:
        own = {name: parts[index] for name, parts in blocks.items()}
        return dask.delayed(_alone)(held, *(arguments | own).values())

    return [call(index) for index in range(len(blocks[lead]))]


def merged_in_tree(merge: Callable[[Any, Any], Any], calls: list[Any]) -> Any:
    """Compute delayed calls on the current scheduler, and merge them in a tree of fixed shape.

    A result of None is left out.
    """
    merge_all = dask.delayed(functools.partial(_merge_all, merge))
    while len(calls) > 1:
        calls = [merge_all(*calls[i : i + _FAN_IN]) for i in range(0, len(calls), _FAN_IN)]
    return calls[0].compute()


def folded(task: Callable[..., Any], merge: Callable[[Any, Any], Any], arguments: Any) -> Any:
    """Merge what `task` makes of the partitions of some named arguments, but for any None."""
    return merged_in_tree(merge, over_partitions(functools.partial(_locating, task), arguments))


def _locating(task: Callable[..., Any], *partitions: Any) -> Any:
    try:
        return task(*partitions)
    except BadValueError as error:
        raise ValueError(f"{error} (Rows are counted from the start of their partition.)") from None


def _merge_all(merge: Callable[[Any, Any], Any], *parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return functools.reduce(merge, present) if present else None


def _over_frames(
    task: Callable[..., Any], arguments: list[Any], frames: dict[str, Any]
) -> list[Any]:
    """Keep frames in one graph. Optimised apart, each may read and cut the files anew."""
    import dask.dataframe

    (name, lead), *others = frames.items()
    for other_name, other in others:
        if other.divisions != lead.divisions:
            raise ValueError(
                f"`{other_name}` is not partitioned like `{name}`, so their rows cannot be paired. "
                "Take both from one Dask frame."
            )
    boxes = dask.dataframe.map_partitions(
        functools.partial(_boxed, task), *arguments, meta=(None, object), enforce_metadata=False
    )
    return [dask.delayed(_unboxed)(box) for box in boxes.to_delayed()]


def _as_tuple(*partitions: Any) -> tuple[Any, ...]:
    return partitions


def _boxed(task: Callable[..., Any], *partitions: Any) -> Any:
    import pandas

    return pandas.Series([[task(*partitions)]], dtype=object)


def _unboxed(box: Any) -> Any:
    return box.iloc[0][0]


def _whole_rows(value: Any, name: str) -> Any:
    """Make the blocks of a Dask array span all of its columns."""
    if not isinstance(value, dask.array.Array):
        return value
    if value.ndim not in (1, 2):
        raise ValueError(f"`{name}` must have 1 or 2 dimensions, but its shape is {value.shape}.")
    return value.rechunk({1: -1}) if value.numblocks[1:] > (1,) else value


def _cut(value: Any, lengths: tuple[Any, ...], name: str, lead: str) -> list[Any]:
    """Return blocks of the given lengths, from a Dask array or from data at hand."""
    if is_dask(value) and np.isnan(value.shape[0]):
        value = value.copy().compute_chunk_sizes()
    column = next(iter(value.values())) if isinstance(value, Mapping) else value
    n_rows = column.shape[0] if hasattr(column, "shape") else len(column)
    if n_rows != sum(lengths):
        raise ValueError(f"`{name}` has {n_rows} rows but `{lead}` has {sum(lengths)}.")
    if is_dask(value):
        return _blocks(value.rechunk({0: lengths}))
    edges = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [dask.delayed(_slice(value, slice(*edge)), traverse=False) for edge in edges]


def _slice(value: Any, rows: slice) -> Any:
    """Return some rows, with any names, index and mask."""
    if isinstance(value, Mapping):
        return {label: _slice(column, rows) for label, column in value.items()}
    return getattr(value, "iloc", value)[rows]


def _blocks(array: Any) -> list[Any]:
    # Optimised apart, arrays with a common source would each compute it.
    return array.to_delayed(optimize_graph=False).ravel().tolist()


def map_rows(
    function: Callable[..., Any], arguments: dict[str, Any], target_shape: tuple[int, ...]
) -> Any:
    """Return the Dask array of what `function` gives for the rows of each partition."""
    calls = over_partitions(function, arguments)
    lead = arguments[_lead(arguments)]
    lengths = (np.nan,) * len(calls) if _is_frame(lead) else lead.chunks[0]
    blocks = [
        dask.array.from_delayed(call, (length, *target_shape), np.float64)
        for call, length in zip(calls, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)
