"""Coordinate descent on a penalised quadratic, compiled: from its Gram, or from its columns."""

from typing import Any

import numpy as np
from numba import uint64

from logitkit.compiler import inlined, kernel
from logitkit.matrix.prefetch import prefetch
from logitkit.matrix.sparse_kernels import dot_entries

_PREFETCHED_ENTRIES = 512


@inlined(_nrt=False)
def _update(x: Any, a: int, slope: float, curvature: float, penalty: Any) -> tuple[float, float]:
    """Move x[a] to its best value. Returns the move and what it gains."""
    lasso, ridge, old = penalty[0][a], penalty[1][a], x[a]
    pull, stiffness = curvature * old - slope, curvature + ridge
    if not stiffness > 0:
        return 0.0, 0.0
    new = np.copysign(max(abs(pull) - lasso, 0.0), pull) / stiffness
    x[a] = new = min(max(new, penalty[2][a]), penalty[3][a])
    move = new - old
    return move, 0.5 * stiffness * move * move


@kernel
def descend_gram(gram: Any, slopes: Any, x: Any, penalty: Any, sweeps: int, share: float) -> None:
    """`slopes` is the quadratic's gradient at x. Stops at a sweep that adds `share` of the gain."""
    total = 0.0
    for _ in range(sweeps):
        gained = 0.0
        for a in range(uint64(len(x))):
            move, gain = _update(x, a, slopes[a], gram[a, a], penalty)
            if move != 0:
                gained += gain
                for b in range(uint64(len(x))):
                    slopes[b] += move * gram[a, b]
        total += gained
        if gained <= share * total:
            return


# In what follows, coefficient a belongs to the score classes[a], and its column is the entries
# from starts[a] to stops[a]. A row's Hessian is diag(D) - qqᵀ. With u the change in its scores,
# the state holds D·u, qᵀu, and the intercepts' share, which is `borders`ᵀ times the moves.


@inlined(fastmath={"contract"}, _nrt=False)
def _dot(entries: Any, a: int, first: Any, second: Any) -> float:
    starts, stops, rows, values = entries
    total = 0.0
    for at in range(starts[a], stops[a]):
        total += values[at] * first[rows[at]] * second[rows[at]]
    return total


@inlined(fastmath={"contract"}, _nrt=False)
def _add(entries: Any, a: int, move: float, factors: Any, vector: Any) -> None:
    starts, stops, rows, values = entries
    for at in range(starts[a], stops[a]):
        vector[rows[at]] += move * values[at] * factors[rows[at]]


@inlined()
def _row_of_hessian(columns: Any, a: int, borders: Any, state: Any) -> float:
    entries, classes, _, q = columns
    total = dot_entries(entries[2], entries[3], entries[0][a], entries[1][a], state[0][classes[a]])
    if len(q):
        total -= _dot(entries, a, q[classes[a]], state[1])
    for c in range(borders.shape[1]):
        total -= borders[a, c] * state[2][c]
    return total


@inlined()
def _apply(columns: Any, a: int, move: float, borders: Any, state: Any) -> None:
    entries, classes, diagonal, q = columns
    _add(entries, a, move, diagonal[classes[a]], state[0][classes[a]])
    if len(q):
        _add(entries, a, move, q[classes[a]], state[1])
    for c in range(borders.shape[1]):
        state[2][c] += move * borders[a, c]


@inlined(fastmath=False)
def _in_order(total: float, part: float) -> float:
    # Left free to reorder a sum, the compiler would choose slower gathers.
    return total + part


@kernel
def column_sums(
    columns: Any, variances: Any, first: int, step: int, squares: Any, crossed: Any
) -> None:
    """For every `step`th coefficient: the Hessian's diagonal, and its entries for intercepts."""
    (starts, stops, rows, values), classes, _, q = columns
    for a in range(first, len(squares), step):
        k = classes[a]
        weights, total, square = variances[k], 0.0, 0.0
        for at in range(starts[a], stops[a]):
            part = values[at] * weights[rows[at]]
            total, square = _in_order(total, part), _in_order(square, part * values[at])
        for c in range(len(q)):
            crossed[a, c] = -_dot(columns[0], a, q[k], q[c])
        squares[a], crossed[a, k] = square, total


@kernel
def apply_moves(columns: Any, borders: Any, state: Any, moves: Any, products: Any) -> None:
    """Add moves to the state. `products`, unless empty, gets the Hessian times all moves so far."""
    for a in range(len(moves)):
        if moves[a] != 0:
            _apply(columns, a, moves[a], borders, state)
    for a in range(len(products)):
        products[a] = _row_of_hessian(columns, a, borders, state)


@kernel
def descend_columns(
    columns: Any, borders: Any, state: Any, gradient: Any, curvatures: Any, x: Any, penalty: Any,
    order: Any,
) -> float:  # fmt: skip
    """One sweep over the coefficients in `order`. Returns what it gains."""
    gained = 0.0
    starts, stops, rows, values = columns[0]
    for turn, a in enumerate(order):
        slope = gradient[a] + _row_of_hessian(columns, a, borders, state)
        following = order[min(turn + 1, len(order) - 1)]
        start = np.int64(starts[following])
        for at in range(start, min(np.int64(stops[following]), start + _PREFETCHED_ENTRIES), 8):
            prefetch(values, at)
            prefetch(rows, at)
        move, gain = _update(x, a, slope, curvatures[a], penalty)
        if move != 0:
            gained += gain
            _apply(columns, a, move, borders, state)
    return gained
