"""Rolling fits at only some rows, such as month ends, which are made a few groups at a time."""

from typing import Any

import numpy as np

from .._engine.many.outcomes import Options, each_alone
from .._engine.many.spans import cut_groups
from .._engine.many.windows import Frames
from .._engine.memory import Array
from .._engine.rows.codes import Codes, narrowed, sorted_rows
from .._engine.rows.faults import BadValueError, raise_first_fault
from .._engine.rows.parts import Rows
from .._inputs.keys import Keys
from .._inputs.schema import Schema
from .._results.layouts import Stepped
from .faint_fits import fill_windows
from .many import fill_each_target
from .slides import Slide, first_rows, ranges

_PIECE_ROWS = 1 << 16  # that are worked on at once, unless one group has more


def fit_steps(
    rows: Rows, schema: Schema, options: Options, keys: Keys | None, slide: Slide
) -> tuple[Array, Stepped]:
    """Return the table of the windows that `slide.step` chooses, and what they are for."""
    order, edges = _in_groups(keys, rows.n_rows)
    pieces = [edges[first : last + 1] for first, last in cut_groups(edges, _PIECE_ROWS)]

    def picks(piece: Codes) -> Any:
        span = slice(int(piece[0]), int(piece[-1]))  # a frame's columns refuse NumPy's integers
        return span if order is None else order[span]

    def find_ends(piece: Codes) -> Codes:
        some, own = slide.on(picks(piece)), piece - piece[0]
        numbers = range(piece[0], piece[-1]) if order is None else picks(piece)
        return piece[0] + some.ends(own, some.beginnings(own, keys and numbers))

    ends = np.concatenate([find_ends(piece) for piece in pieces])
    table = options.new_table(*schema.target_shape, len(ends))
    whole = rows if order is None else rows.in_memory()

    def fit_piece(piece: Codes) -> None:
        first, last = ends.searchsorted(piece[[0, -1]])
        if len(piece) == 2 and slide.counts_rows and slide.halflife is None:
            frames = Frames(min(slide.length or rows.n_rows, int(piece[1] - piece[0])))
        else:
            frames = slide.on(picks(piece)).frames(first_rows(piece - piece[0]))
        frames = frames._replace(ends=ends[first:last] - piece[0])
        some = _sliced(whole, picks(piece)) if order is None else whole.take(picks(piece))
        if len(skipped := _in_no_window(frames, some.n_rows)):
            raise_first_fault(some.take(skipped))
        fill_each_target(
            table[..., first:last], lambda out, one: fill_windows(out, options, one, frames), some
        )

    try:
        each_alone(fit_piece, pieces)
    except BadValueError:
        raise_first_fault(rows)  # which numbers the rows as they were given
        raise
    labels = _labels(keys, slide, rows.index, ends if order is None else order[ends])
    kept = None if order is None else narrowed(order, rows.n_rows)
    return table, Stepped(labels, rows.n_rows, rows.index, kept, edges, ends)


def _in_groups(keys: Keys | None, n_rows: int) -> tuple[Codes | None, Codes]:
    """Do as `sorted_rows` does, but give no order for rows that are already in it."""
    if keys is None:
        return None, np.array([0, n_rows])
    if keys.complete and (keys.codes[1:] >= keys.codes[:-1]).all():
        return None, keys.codes.searchsorted(np.arange(keys.n_levels + 1))
    return sorted_rows(keys.codes, keys.n_levels)


def _in_no_window(frames: Frames, n_rows: int) -> Codes:
    """Return the rows whose bad values no fit would show."""
    after = np.append(0, frames.ends + 1)
    starts = after[1:] - frames.length if frames.starts is None else frames.starts[frames.ends]
    return ranges(after, np.maximum(np.append(starts, n_rows) - after, 0))


def _sliced(rows: Rows, some: slice) -> Rows:
    parts = [part.holding(part.array[some]) for part in rows.parts]
    shape = rows.n_terms - 1, rows.size - rows.n_terms
    return Rows(parts, some.stop - some.start, *shape, rows.drop, rows.labels)


def _labels(keys: Keys | None, slide: Slide, index: Any, ends: Codes) -> dict[str, Any]:
    """Return each fit's keys, and the time or the label of the row that it ends with."""
    labels = {}
    if keys:
        labels = {name: levels[keys.codes[ends]] for name, levels in keys.by_name().items()}
    if slide.clock:
        last, name = np.asarray(slide.times)[ends], getattr(slide.times, "name", None) or "time"
    else:
        last, name = ends if index is None else index[ends], getattr(index, "name", None) or "row"
    name = str(name)
    if keys and hasattr(last, "to_flat_index"):  # so that it is one level beside theirs
        last = last.to_flat_index().rename(name)
    return labels | {f"last {name}" if name in labels else name: last}
