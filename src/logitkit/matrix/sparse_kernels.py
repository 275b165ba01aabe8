"""Compiled loops over the rows of a `Sparse`. Indices are unsigned, as in `dense_sweep`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numba import uint64

from logitkit.compiler import ABSENT, inlined, kernel
from logitkit.matrix.dense_sweep import minus
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse

_TILE_ENTRIES = 4096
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
    X: Sparse, centre: Array, slopes: Array, constant: float, function: Any, y: Array,
    weights: Array | None, offset: Array | None, products: Array,
) -> tuple[float, Array]:  # fmt: skip
    """As `dense_sweep.sweep`. Only the dense block may have a centre."""
    sums, dense_sums = np.zeros(X.n_columns + 1), np.zeros(len(X.dense_at) + 1)
    per_row = (y, ABSENT if weights is None else weights, ABSENT if offset is None else offset)
    dense = (np.ascontiguousarray(X.dense.values.T), centre[X.dense_at], slopes[X.dense_at])
    total = _sweep(
        entries(X), np.ascontiguousarray(slopes[X.shift :]), dense, constant, function.ctypes,
        per_row, products, sums[1 + X.shift :], dense_sums,
    )  # fmt: skip
    sums[0], sums[1 + X.dense_at] = dense_sums[-1], dense_sums[:-1]
    return total, sums


def moments(X: Sparse, weights: Array) -> Array:
    sums = np.zeros((X.n_columns - X.shift, 5))
    _moments(entries(X), np.ascontiguousarray(weights), sums)
    return sums[:, :3].T


def bordered_gram(X: Sparse, weights: Array) -> Array:
    shared, width = X.shared_columns(), len(X.dense_at)
    slots = np.full(X.n_columns, -1)
    slots[shared] = np.arange(len(shared))
    sums = np.zeros((X.n_columns, len(shared) + 1))
    columns, weights = np.ascontiguousarray(X.dense.values.T), np.ascontiguousarray(weights)
    corner = np.zeros((width, width))
    _gram(entries(X), slots[X.shift :], columns, weights, corner, sums[X.shift :])
    sums[X.dense_at, :width] = corner
    # Each pair of shared columns was added on one side of the diagonal.
    square = sums[shared, :-1]
    sums[shared, :-1] = square + square.T + np.diag(sums[shared, -1])
    return sums


def count_entries(X: Sparse) -> Array:
    counts = np.zeros(X.n_columns, np.intp)
    _count_entries(entries(X), counts)
    return counts


def scatter(X: Sparse, first_row: int, cursors: Array, rows: Array, values: Array) -> None:
    """Write out the columns whose cursors are not negative. Repeats leave zeros behind."""
    _scatter(entries(X), first_row, cursors, cursors.copy(), rows, values)


def entries(X: Any) -> tuple[Array, ...]:
    starts = X.starts if hasattr(X, "starts") else X.indptr
    return read_only(
        starts.view(f"u{starts.itemsize}"), X.indices.view(f"u{X.indices.itemsize}"), X.data
    )


def read_only(*arrays: Array) -> tuple[Array, ...]:
    """So that users' read-only matrices and ours share one compiled kernel."""
    views = tuple(array.view() for array in arrays)
    for view in views:
        view.flags.writeable = False
    return views


@inlined(fastmath={"contract"}, _nrt=False)
def dot_line(matrix: Any, line: Any, vector: Any) -> float:
    starts, indices, data = matrix
    at = uint64(line)
    return dot_entries(indices, data, uint64(starts[at]), uint64(starts[at + uint64(1)]), vector)


@inlined(fastmath={"contract"}, _nrt=False)
def dot_entries(indices: Any, data: Any, at: Any, stop: Any, vector: Any) -> float:
    one = uint64(1)
    # Written out in fours: left free to reorder, the compiler would choose slower gathers.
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
    for at in range(uint64(starts[uint64(line)]), uint64(starts[uint64(line) + uint64(1)])):
        vector[indices[at]] += factor * data[at]


@kernel
def _sweep(
    matrix: Any, slopes: Any, block: Any, constant: float, function: Any, per_row: Any,
    products: Any, sums: Any, dense_sums: Any,
) -> float:  # fmt: skip
    y, weights, offset = per_row
    dense, centre, dense_slopes = block
    # A tile's entries are read twice, and should still be in cache the second time.
    per_line = (matrix[0][-1] - matrix[0][0]) // len(y) + 1
    height = int(min(max(_TILE_ENTRIES // per_line, 8), 1024))
    total, scores, ones = 0.0, np.empty(height), np.ones(height)
    for first in range(0, len(y), height):
        top, count = uint64(first), uint64(min(height, len(y) - first))
        for i in range(count):
            scores[i] = dot_line(matrix, top + i, slopes) + constant
        for a in range(uint64(len(dense))):
            middle, slope = centre[a], dense_slopes[a]
            for i in range(count):
                scores[i] += minus(dense[a, top + i], middle) * slope
        for i in range(count):
            products[top + i] = scores[i]
        for i in range(count if len(offset) else uint64(0)):
            scores[i] += offset[top + i]
        shares = weights[first:].ctypes if len(weights) else ones.ctypes
        total += function(scores.ctypes, y[first:].ctypes, shares, count, 1)
        for i in range(count):
            add_line(matrix, top + i, scores[i], sums)
        for a in range(uint64(len(dense))):
            part, middle = 0.0, centre[a]
            for i in range(count):
                part += minus(dense[a, top + i], middle) * scores[i]
            dense_sums[a] += part
        part = 0.0
        for i in range(count):
            part += scores[i]
        dense_sums[-1] += part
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
def _count_entries(matrix: Any, counts: Any) -> None:
    starts, indices, _ = matrix
    for at in range(uint64(starts[0]), uint64(starts[-1])):
        counts[indices[at]] += 1


@kernel
def _scatter(matrix: Any, first: int, begins: Any, cursors: Any, rows: Any, values: Any) -> None:
    starts, indices, data = matrix
    for i in range(len(starts) - 1):
        for at in range(uint64(starts[i]), uint64(starts[i + 1])):
            j = indices[at]
            place = cursors[j]
            if place < 0:
                continue
            if place > begins[j] and rows[uint64(place - 1)] == first + i:
                values[uint64(place - 1)] += data[at]
            else:
                rows[uint64(place)] = first + i
                values[uint64(place)] = data[at]
                cursors[j] = place + 1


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
def _gram(matrix: Any, slots: Any, dense: Any, weights: Any, corner: Any, sums: Any) -> None:
    """`corner` gets the dense block's own Gram, below its diagonal and half of that."""
    starts, indices, data = matrix
    width, last = uint64(len(dense)), uint64(sums.shape[1] - 1)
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
                corner[a, b] += total if a != b else 0.5 * total
        for i in range(count):
            for a in range(width):
                row[a] = tile[a, i]
            start, weight = uint64(starts[top + i]), weights[top + i]
            for at in range(start, uint64(starts[top + i + uint64(1)])):
                j, value = indices[at], np.float64(data[at])
                for a in range(width):
                    sums[j, a] += value * row[a]
                for other in range(start, at):
                    k, product = indices[other], weight * value * data[other]
                    if slots[k] >= 0:
                        sums[j, uint64(slots[k])] += product
                    else:
                        sums[k, uint64(slots[j])] += product
                sums[j, last] += weight * value * value
