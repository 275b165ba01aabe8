"""`dense_sweep.sweep` for a score per class.

A tile is copied column by column, so that both products run along its rows. They take three
classes and three columns at a time, which fills the registers. BLAS would spend as long on
packing matrices this thin as on multiplying them.
"""

from typing import Any

import numpy as np
from numba import uint64

from logitkit.compiler import ABSENT, inlined, kernel
from logitkit.matrix.dense_sweep import flattened, minus
from logitkit.matrix.prefetch import prefetch
from logitkit.typedefs import Array

_TILE_ROWS = 72  # not a power of two, at which the columns would fight for places in the cache
_BLOCK = 3


def sweep(
    raw: Array, centre: Array, slopes: Array, constants: Array, row_function: Any, y: Array,
    weights: Array | None,
) -> tuple[float, Array]:  # fmt: skip
    """There is a row of slopes, and of sums, for each class."""
    n_classes, width = len(slopes), slopes.shape[1] + 1
    coef = np.zeros((n_classes + -n_classes % _BLOCK, width + -width % _BLOCK))
    coef[:n_classes, 0], coef[:n_classes, 1:width] = constants, slopes
    sums, per_row = np.zeros_like(coef), (y, ABSENT if weights is None else weights)
    total = _by_tiles(flattened(raw), centre, coef, n_classes, row_function.ctypes, per_row, sums)
    return total, sums[:n_classes, :width]


@kernel
def _by_tiles(
    matrix: Any, centre: Any, coef: Any, n_classes: int, function: Any, per_row: Any, sums: Any
) -> float:
    (x, row_step, column_step), (y, weights), height = matrix, per_row, _TILE_ROWS
    tile, scores = np.ones((coef.shape[1], height)), np.empty((len(coef), height))
    outcomes, shares, total = np.zeros(height), np.zeros(height), 0.0
    for first in range(0, len(y), height):
        count = min(height, len(y) - first)
        for i in range(height):  # a short tile keeps earlier rows, without weight
            row = first + min(i, count - 1)
            outcomes[i] = y[row]
            shares[i] = 0.0 if i >= count else weights[row] if len(weights) else 1.0
        _load(matrix, first, count, centre, tile)
        _multiply(coef, tile, scores)
        total += function(scores.ctypes, outcomes.ctypes, shares.ctypes, height, n_classes)
        for j in range(0, len(tile), _BLOCK):
            # The next tile arrives from memory meanwhile.
            if column_step == 1:
                ahead = (first + height) * row_step + j * height
                _fetch(x, ahead, _BLOCK * height)
            else:
                for column in range(j, j + _BLOCK):
                    _fetch(x, column * column_step + first + height, height)
            _add_transposed(scores, tile, uint64(j), sums)
    return total


@inlined(_nrt=False)
def _fetch(x: Any, start: int, count: int) -> None:
    for at in range(start, start + count, 8):
        prefetch(x, at)


@inlined(_nrt=False)
def _load(matrix: Any, first: int, count: int, centre: Any, tile: Any) -> None:
    x, row_step, column_step = matrix
    one, step = uint64(1), uint64(row_step)
    grouped = uint64(count - count % 8 if column_step == 1 else 0)
    for i in range(uint64(0), grouped, uint64(8)):
        start = (uint64(first) + i) * step
        for j in range(uint64(len(centre))):
            for near in range(uint64(8)):
                tile[j + one, i + near] = minus(x[start + near * step + j], centre[j])
    for j in range(uint64(len(centre) if grouped < count else 0)):
        start, middle = j * uint64(column_step) + uint64(first) * step, centre[j]
        if row_step == 1:
            for i in range(grouped, uint64(count)):
                tile[j + one, i] = minus(x[start + i], middle)
        else:
            for i in range(grouped, uint64(count)):
                tile[j + one, i] = minus(x[start + i * step], middle)


@inlined(fastmath={"contract"}, _nrt=False)
def _multiply(coef: Any, tile: Any, scores: Any) -> None:
    zero, one, two, block = uint64(0), uint64(1), uint64(2), uint64(_BLOCK)
    scores[:] = 0.0
    for k in range(zero, uint64(len(coef)), block):
        first, second, third = scores[k], scores[k + one], scores[k + two]
        for j in range(zero, uint64(len(tile)), block):
            a0, a1, a2 = coef[k, j], coef[k, j + one], coef[k, j + two]
            b0, b1, b2 = coef[k + one, j], coef[k + one, j + one], coef[k + one, j + two]
            c0, c1, c2 = coef[k + two, j], coef[k + two, j + one], coef[k + two, j + two]
            for i in range(uint64(tile.shape[1])):
                x0, x1, x2 = tile[j, i], tile[j + one, i], tile[j + two, i]
                a = first[i] + a0 * x0 + a1 * x1 + a2 * x2
                b = second[i] + b0 * x0 + b1 * x1 + b2 * x2
                c = third[i] + c0 * x0 + c1 * x1 + c2 * x2
                first[i], second[i], third[i] = a, b, c


@inlined(fastmath={"reassoc", "contract"}, _nrt=False)
def _add_transposed(residuals: Any, tile: Any, j: Any, sums: Any) -> None:
    """For three columns, from `j` on."""
    one, two = uint64(1), uint64(2)
    for k in range(uint64(0), uint64(len(residuals)), uint64(_BLOCK)):
        a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = 0.0
        for i in range(uint64(tile.shape[1])):
            x0, x1, x2 = tile[j, i], tile[j + one, i], tile[j + two, i]
            a, b, c = residuals[k, i], residuals[k + one, i], residuals[k + two, i]
            a0, a1, a2 = a0 + a * x0, a1 + a * x1, a2 + a * x2
            b0, b1, b2 = b0 + b * x0, b1 + b * x1, b2 + b * x2
            c0, c1, c2 = c0 + c * x0, c1 + c * x1, c2 + c * x2
        _add_three(sums, k, j, a0, a1, a2)
        _add_three(sums, k + one, j, b0, b1, b2)
        _add_three(sums, k + two, j, c0, c1, c2)


@inlined(_nrt=False)
def _add_three(sums: Any, k: Any, j: Any, first: float, second: float, third: float) -> None:
    sums[k, j] += first
    sums[k, j + uint64(1)] += second
    sums[k, j + uint64(2)] += third
