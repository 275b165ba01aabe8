"""Coordinate descent on a penalised quadratic, compiled: from its Gram, or from its columns."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import uint64

from logitkit.compiler import inlined, kernel
from logitkit.matrix.sparse_kernels import dot_line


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


# In what follows, coefficient a belongs to the score classes[a] and to the column places[a]:
# of the CSC matrix or, if negative, of the dense block. A row's Hessian is diag(D) - qqᵀ. With
# u the change in its scores, the state holds D·u, qᵀu, and the intercepts' share, `borders`ᵀx.


@inlined(fastmath={"reassoc", "contract"}, _nrt=False)
def _dot(csc: Any, dense: Any, j: int, first: Any, second: Any) -> float:
    starts, indices, data = csc
    total = 0.0
    if j < 0:
        for i in range(uint64(len(first))):
            total += dense[~j, i] * first[i] * second[i]
    else:
        for at in range(uint64(starts[j]), uint64(starts[j + 1])):
            total += data[at] * first[indices[at]] * second[indices[at]]
    return total


@inlined(fastmath={"contract"}, _nrt=False)
def _add(csc: Any, dense: Any, j: int, move: float, factors: Any, vector: Any) -> None:
    starts, indices, data = csc
    if j < 0:
        for i in range(uint64(len(vector))):
            vector[i] += move * dense[~j, i] * factors[i]
    else:
        for at in range(uint64(starts[j]), uint64(starts[j + 1])):
            vector[indices[at]] += move * data[at] * factors[indices[at]]


@inlined()
def _row_of_hessian(columns: Any, a: int, borders: Any, state: Any) -> float:
    csc, dense, places, classes, _, q, ones = columns
    j, k = places[a], classes[a]
    total = _dot(csc, dense, j, state[0][k], ones) if j < 0 else dot_line(csc, j, state[0][k])
    if len(q):
        total -= _dot(csc, dense, j, q[k], state[1])
    for c in range(borders.shape[1]):
        total -= borders[a, c] * state[2][c]
    return total


@inlined()
def _apply(columns: Any, a: int, move: float, borders: Any, state: Any) -> None:
    csc, dense, places, classes, diagonal, q, _ = columns
    j, k = places[a], classes[a]
    _add(csc, dense, j, move, diagonal[k], state[0][k])
    if len(q):
        _add(csc, dense, j, move, q[k], state[1])
    for c in range(borders.shape[1]):
        state[2][c] += move * borders[a, c]


@kernel
def column_sums(columns: Any, variances: Any, first: int, squares: Any, crossed: Any) -> None:
    """From coefficient `first` on: the Hessian's diagonal, and its entries for the intercepts."""
    (starts, indices, data), dense, places, classes, _, q, _ = columns
    for a in range(len(squares)):
        j, k = places[first + a], classes[first + a]
        weights, total, square = variances[k], 0.0, 0.0
        if j < 0:
            for i in range(uint64(len(weights))):
                total += dense[~j, i] * weights[i]
                square += dense[~j, i] * dense[~j, i] * weights[i]
        else:
            for at in range(uint64(starts[j]), uint64(starts[j + 1])):
                part = data[at] * weights[indices[at]]
                total += part
                square += part * data[at]
        for c in range(len(q)):
            crossed[a, c] = -_dot(columns[0], dense, j, q[k], q[c])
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
    for a in order:
        slope = gradient[a] + _row_of_hessian(columns, a, borders, state)
        move, gain = _update(x, a, slope, curvatures[a], penalty)
        if move != 0:
            gained += gain
            _apply(columns, a, move, borders, state)
    return gained
