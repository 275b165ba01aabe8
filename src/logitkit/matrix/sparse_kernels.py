"""Compiled loops over the rows of a `Sparse`. Indices are unsigned, as in `dense_sweep`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import uint64

from logitkit.compiler import ABSENT, inlined, kernel
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse

_TILE_ROWS = 32
_GRAM_TILE_ROWS = 256


def add_product(X: Sparse, slopes: Array, scores: Array) -> None:
    by_column = np.ascontiguousarray(np.atleast_2d(slopes).T)
    _add_product(entries(X), by_column, np.atleast_2d(scores))


def transposed_product(X: Sparse, per_row: Array) -> Array:
    by_score = np.ascontiguousarray(np.atleast_2d(per_row))
    sums = np.zeros((X.n_columns, len(by_score)))
    _add_transposed(entries(X), by_score, sums[X.shift :])
    return sums.T if per_row.ndim == 2 else sums[:, 0]


def sweep(
    X: Sparse, coef: Array, scores: Array, row_function: Any, y: Array, weights: Array | None
) -> tuple[float, Array]:
    """`scores` start as the dense block's part, and end as the residuals."""
    sums, weights = np.zeros(X.n_columns), ABSENT if weights is None else weights
    slopes = np.ascontiguousarray(coef[X.shift :])
    return _sweep(
        entries(X), slopes, scores, row_function.ctypes, y, weights, sums[X.shift :]
    ), sums


def moments(X: Sparse, weights: Array) -> Array:
    sums = np.zeros((X.n_columns - X.shift, 5))
    _moments(entries(X), np.ascontiguousarray(weights), sums)
    return sums[:, :3].T


def gram(X: Sparse, weights: Array) -> Array:
    matrix, crossed = np.zeros((X.n_columns, X.n_columns)), np.zeros((X.n_columns, len(X.dense_at)))
    columns = np.ascontiguousarray(X.dense.values.T)
    _gram(entries(X), X.shift, columns, X.dense_at, np.ascontiguousarray(weights), matrix, crossed)
    matrix[:, X.dense_at], matrix[X.dense_at] = crossed, crossed.T
    return matrix


def entries(X: Any) -> tuple[Array, Array, Array]:
    """Read-only and unsigned, so that users' matrices and ours share one compiled kernel."""
    starts = X.starts if hasattr(X, "starts") else X.indptr
    views = (
        starts.view(f"u{starts.itemsize}"),
        X.indices.view(f"u{X.indices.itemsize}"),
        X.data[:],
    )
    for view in views:
        view.flags.writeable = False
    return views


@inlined(fastmath={"reassoc", "contract"}, _nrt=False)
def dot_line(matrix: Any, line: int, vector: Any) -> float:
    """A row of a CSR matrix, or a column of a CSC one, times a vector."""
    starts, indices, data = matrix
    at, stop, one = uint64(starts[line]), uint64(starts[line + 1]), uint64(1)
    # Written out in fours: the gathers that the compiler would choose are slower.
    a = b = c = d = 0.0
    while at + uint64(4) <= stop:
        a += data[at] * vector[indices[at]]
        b += data[at + one] * vector[indices[at + one]]
        c += data[at + uint64(2)] * vector[indices[at + uint64(2)]]
        d += data[at + uint64(3)] * vector[indices[at + uint64(3)]]
        at += uint64(4)
    while at < stop:
        a += data[at] * vector[indices[at]]
        at += one
    return (a + b) + (c + d)


@inlined(fastmath={"contract"}, _nrt=False)
def add_line(matrix: Any, line: int, factor: float, vector: Any) -> None:
    starts, indices, data = matrix
    for at in range(uint64(starts[line]), uint64(starts[line + 1])):
        vector[indices[at]] += factor * data[at]


@kernel
def _sweep(
    matrix: Any, slopes: Any, scores: Any, function: Any, y: Any, weights: Any, sums: Any
) -> float:
    total, ones = 0.0, np.ones(_TILE_ROWS)
    for first in range(0, len(scores), _TILE_ROWS):
        stop = min(first + _TILE_ROWS, len(scores))
        for i in range(first, stop):
            scores[i] += dot_line(matrix, i, slopes)
        shares = weights[first:].ctypes if len(weights) else ones.ctypes
        total += function(scores[first:].ctypes, y[first:].ctypes, shares, stop - first, 1)
        for i in range(first, stop):
            add_line(matrix, i, scores[i], sums)
    return total


@kernel
def _add_product(matrix: Any, slopes: Any, scores: Any) -> None:
    starts, indices, data = matrix
    width, flat = uint64(len(scores)), slopes.ravel()
    row = np.zeros(len(scores))
    for i in range(scores.shape[1]):
        if width == 1:
            scores[0, i] += dot_line(matrix, i, flat)
            continue
        for at in range(uint64(starts[i]), uint64(starts[i + 1])):
            start, value = indices[at] * width, data[at]
            for k in range(width):
                row[k] += value * flat[start + k]
        for k in range(width):
            scores[k, i] += row[k]
            row[k] = 0.0


@kernel
def _add_transposed(matrix: Any, per_row: Any, sums: Any) -> None:
    starts, indices, data = matrix
    width, flat = uint64(len(per_row)), sums.ravel()
    row = np.zeros(len(per_row))
    for i in range(per_row.shape[1]):
        if width == 1:
            add_line(matrix, i, per_row[0, i], flat)
            continue
        for k in range(width):
            row[k] = per_row[k, i]
        for at in range(uint64(starts[i]), uint64(starts[i + 1])):
            start, value = indices[at] * width, data[at]
            for k in range(width):
                flat[start + k] += value * row[k]


@kernel
def _moments(matrix: Any, weights: Any, sums: Any) -> None:
    """The last two columns of `sums` remember a cell, in case it is stored more than once."""
    starts, indices, data = matrix
    for i in range(len(weights)):
        for at in range(uint64(starts[i]), uint64(starts[i + 1])):
            j, value = indices[at], np.float64(data[at])
            earlier = sums[j, 4] if sums[j, 3] == i + 1 else 0.0
            sums[j, 0] += weights[i] * value
            sums[j, 1] += weights[i] * value * (value + 2 * earlier)
            sums[j, 2] = max(sums[j, 2], abs(value + earlier))
            sums[j, 3], sums[j, 4] = i + 1, value + earlier


@kernel
def _gram(
    matrix: Any, shift: int, dense: Any, dense_at: Any, weights: Any, gram: Any, crossed: Any
) -> None:
    """`crossed` gets the columns of the Gram that belong to the dense block."""
    starts, indices, data = matrix
    width, size, skip = uint64(len(dense)), len(gram), uint64(shift)
    tile, row = np.empty((len(dense), _GRAM_TILE_ROWS)), np.empty(len(dense))
    for first in range(0, len(weights), _GRAM_TILE_ROWS):
        top, count = uint64(first), uint64(min(_GRAM_TILE_ROWS, len(weights) - first))
        for a in range(width):
            for i in range(count):
                tile[a, i] = dense[a, top + i] * weights[top + i]
            for b in range(a + uint64(1)):
                total = 0.0
                for i in range(count):
                    total += tile[b, i] * dense[a, top + i]
                crossed[dense_at[a], b] += total
                crossed[dense_at[b], a] = crossed[dense_at[a], b]
        for i in range(count):
            for a in range(width):
                row[a] = tile[a, i]
            start, weight = uint64(starts[top + i]), weights[top + i]
            for at in range(start, uint64(starts[top + i + uint64(1)])):
                j, value = indices[at] + skip, np.float64(data[at])
                for a in range(width):
                    crossed[j, a] += value * row[a]
                for other in range(start, at):
                    gram[j, indices[other] + skip] += weight * value * data[other]
                gram[j, j] += 0.5 * weight * value * value
    # Each pair was added on one side of the diagonal; in blocks, to stay in cache.
    for top in range(0, size, 16):
        for j in range(uint64(min(top + 16, size))):
            for i in range(max(uint64(top), j), uint64(min(top + 16, size))):
                gram[i, j] = gram[j, i] = gram[i, j] + gram[j, i]
