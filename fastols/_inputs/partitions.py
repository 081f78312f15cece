"""Run a function over the matching partitions of Dask collections."""

import functools
from collections.abc import Callable
from typing import Any

import dask
import dask.array
import numpy as np

from .._core.threads import one_thread
from .lazy import is_dask


def _is_frame(value: Any) -> bool:
    return is_dask(value) and not isinstance(value, dask.array.Array)


def _lead(arguments: dict[str, Any]) -> str:
    """Return which argument the others are cut to match: the first frame, or else Dask array."""
    return max(arguments, key=lambda name: (_is_frame(arguments[name]), is_dask(arguments[name])))


def _alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with one_thread():  # Dask already keeps the cores busy
        return function(*arguments)


def over_partitions(function: Callable[..., Any], arguments: dict[str, Any]) -> list[Any]:
    """Return a delayed call of `function` on each partition. None and scalars go to every call."""
    task = functools.partial(_alone, function)
    spread = {
        name: value
        for name, value in arguments.items()
        if value is not None and not np.isscalar(value)
    }
    if all(map(_is_frame, spread.values())):
        return _over_frames(task, list(arguments.values()), spread)

    lead = _lead(spread)
    spread = {
        name: value if _is_frame(value) else _whole_rows(value, name)
        for name, value in spread.items()
    }
    blocks, lengths = {lead: _blocks(spread[lead])}, _lengths(spread.pop(lead))
    for name, value in spread.items():
        blocks[name] = _blocks(value)
        unknown = np.isnan([sum(lengths), sum(_lengths(value))])
        if len(blocks[name]) == len(blocks[lead]) and unknown.any() and is_dask(arguments[name]):
            continue  # such as two parts of one frame; each task checks its own rows
        if _is_frame(value):
            raise _misaligned(name, lead)
        if unknown[0]:
            lengths = dask.compute(*map(dask.delayed(len), blocks[lead]))
        array = value.copy().compute_chunk_sizes() if unknown[1] else value
        if len(array) != sum(lengths):
            raise ValueError(f"`{name}` has {len(array)} rows but `{lead}` has {sum(lengths)}.")
        blocks[name] = _blocks(array.rechunk({0: lengths}))
    return [
        dask.delayed(task)(
            *(blocks[name][index] if name in blocks else value for name, value in arguments.items())
        )
        for index in range(len(blocks[lead]))
    ]


def _over_frames(
    task: Callable[..., Any], arguments: list[Any], frames: dict[str, Any]
) -> list[Any]:
    """Keep frames in one graph. Optimised apart, each may read and cut the files anew."""
    import dask.dataframe

    (name, lead), *others = frames.items()
    for other_name, other in others:
        if other.divisions != lead.divisions:
            raise _misaligned(other_name, name)
    boxes = dask.dataframe.map_partitions(
        functools.partial(_boxed, task), *arguments, meta=(None, object), enforce_metadata=False
    )
    return [dask.delayed(_unboxed)(box) for box in boxes.to_delayed()]


def _boxed(task: Callable[..., Any], *partitions: Any) -> Any:
    import pandas

    return pandas.Series([[task(*partitions)]], dtype=object)


def _unboxed(box: Any) -> Any:
    return box.iloc[0][0]


def _whole_rows(value: Any, name: str) -> Any:
    """Return a Dask array whose blocks span all of its columns."""
    if not is_dask(value):
        value = dask.array.from_array(np.asanyarray(value), chunks=-1, name=False, asarray=False)
    if value.ndim not in (1, 2):
        raise ValueError(f"`{name}` must have 1 or 2 dimensions, but its shape is {value.shape}.")
    return value.rechunk({1: -1}) if value.numblocks[1:] > (1,) else value


def _blocks(collection: Any) -> list[Any]:
    if _is_frame(collection):
        return collection.to_delayed()
    # Optimised apart, arrays with a common source would each compute it.
    return collection.to_delayed(optimize_graph=False).ravel().tolist()


def _lengths(collection: Any) -> tuple[float, ...]:
    return (np.nan,) * collection.npartitions if _is_frame(collection) else collection.chunks[0]


def _misaligned(name: str, other: str) -> ValueError:
    return ValueError(
        f"`{name}` is not partitioned like `{other}`, so their rows cannot be paired. Take both "
        "from one Dask frame."
    )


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
