"""Evaluate one target straight from a float64 matrix, which spares the copy into a panel."""

from typing import Any

from ..._jit.decorator import kernel, subroutine
from ..._jit.simd import (
    address_of,
    keep_loops_rolled,
    lane_numbers,
    load,
    load_register,
    maximum,
    minimum,
    multiply_add,
    on_stack,
    prefetch,
    splat,
    store,
    total,
    totals,
    where,
    zero_register,
)
from ..._jit.target import LANES, LINE
from ..._jit.tracing import Floats, traced
from ..._jit.unboxing import Matrix

_ROWS_AHEAD = 24
_RESIDENT_ROWS = 2048  # of the output, which stay in the first-level cache
_SUMMED_ROWS = 512  # whose residuals are squared at once
_STREAMS = 8  # columns that are read side by side


@traced
def _register_lanes() -> Any:
    return lane_numbers(LANES)


@traced
def _no_products() -> tuple[Any, ...]:
    return (zero_register(),) * LANES


@traced
def _add_row_products(sums: tuple[Any, ...], x: Any, step: Any, shift: Any, coef: Any) -> Any:
    for r in range(LANES):
        prefetch(address_of(x + (_ROWS_AHEAD + r) * step))
    return tuple(
        multiply_add(load_register(x + r * step) - shift, coef, entry)
        for r, entry in enumerate(sums)
    )


@subroutine
def _predict_singly(
    out: Floats, X: Matrix, shift: Floats, terms: Floats, start: int, stop: int
) -> bool:
    keep_loops_rolled()
    zero = 0.0
    for row in range(start, stop):
        x, sum_ = X.data + row * X.row_step, 0.0
        for j in range(X.n_cols - 1, -1, -1):
            sum_ = multiply_add(x[j * X.column_step] - shift[1 + j], terms[1 + j], sum_)
        out[row] = sum_ + terms[0] + shift[1 + X.n_cols]
        zero += 0.0 * out[row]
    return zero == 0.0


@subroutine
def _by_rows(out: Floats, X: Matrix, shift: Floats, terms: Floats, start: int, stop: int) -> bool:
    """Predict from rows of adjacent values, at least a register wide."""
    keep_loops_rolled()
    step, n_cols, whole = X.row_step, X.n_cols, start + (stop - start & -LANES)
    last, zero = n_cols - LANES, zero_register()
    # The last register of a row overlaps the one before it.
    fresh = _register_lanes() >= float(-n_cols & (LANES - 1))
    last_coef = where(fresh, load_register(terms + 1 + last), 0.0)
    for row in range(start, whole, LANES):
        x, sums = X.data + row * step, _no_products()
        for j in range(0, last, LANES):
            sums = _add_row_products(
                sums, x + j, step, load_register(shift + 1 + j), load_register(terms + 1 + j)
            )
        sums = _add_row_products(sums, x + last, step, load_register(shift + 1 + last), last_coef)
        predictions = totals(sums) + terms[0] + shift[1 + n_cols]
        zero = multiply_add(predictions, 0.0, zero)
        store(out + row, predictions)
    return _predict_singly(out, X, shift, terms, whole, stop) and total(zero) == 0.0


@subroutine
def _by_columns(
    out: Floats, X: Matrix, shift: Floats, terms: Floats, start: int, stop: int
) -> bool:
    """Predict from columns of adjacent values, with the bits that a panel would give."""
    keep_loops_rolled()
    n_cols, whole, zero = X.n_cols, start + (stop - start & -LINE), splat(0.0)
    for top in range(start, whole, _RESIDENT_ROWS):
        for last in range(n_cols, 0, -_STREAMS):
            first = maximum(last - _STREAMS, 0)
            for row in range(top, minimum(top + _RESIDENT_ROWS, whole), LINE):
                sums = load(out + row) if last < n_cols else splat(0.0)
                for j in range(last - 1, first - 1, -1):
                    values = load(X.data + j * X.column_step + row) - shift[1 + j]
                    sums = multiply_add(values, terms[1 + j], sums)
                if first == 0:
                    sums = sums + terms[0] + shift[1 + n_cols]
                    zero = multiply_add(sums, 0.0, zero)
                store(out + row, sums)
    return _predict_singly(out, X, shift, terms, whole, stop) and total(zero) == 0.0


@kernel
def predict_directly(
    out: Floats, X: Matrix, shift: Floats, terms: Floats, start: int, stop: int
) -> bool:
    """Do as ``evaluate.evaluate`` does for one target."""
    if X.row_step == 1:
        return _by_columns(out, X, shift, terms, start, stop)
    return _by_rows(out, X, shift, terms, start, stop)


@traced
def _room_for_predictions() -> Any:
    return on_stack(_SUMMED_ROWS)


@kernel
def sum_squares_directly(
    X: Matrix, y: Floats, y_shift: float, shift: Floats, terms: Floats, start: int, stop: int
) -> float:
    """Return the sum of the squares of ``y - y_shift`` less the predictions."""
    keep_loops_rolled()
    room, result = _room_for_predictions(), 0.0
    for top in range(start, stop, _SUMMED_ROWS):
        predictions, bottom = room + -top, minimum(top + _SUMMED_ROWS, stop)
        predict_directly(predictions, X, shift, terms, top, bottom)
        whole, squares = top + (bottom - top & -LINE), splat(0.0)
        for row in range(top, whole, LINE):
            prefetch(address_of(y + row + _SUMMED_ROWS))
            prefetch(address_of(X.data + (row + _SUMMED_ROWS) * X.row_step))
            residuals = load(y + row) - y_shift - load(predictions + row)
            squares = multiply_add(residuals, residuals, squares)
        result += total(squares)
        for row in range(whole, bottom):
            residual = y[row] - y_shift - predictions[row]
            result += residual * residual
    return result
