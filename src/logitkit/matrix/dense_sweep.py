"""Scores, a row function and the transposed product, in one compiled read of a dense matrix.

A tile is multiplied while it arrives from memory, and multiplied again, transposed, while
it is still in cache. Both loops take four rows or columns at a time, because a core pulls
four distant streams from memory faster than one. Indices are unsigned so that Numba omits
its test for negative ones, which would stop the loops from vectorising.
"""

from typing import Any

import numpy as np
from numba import uint64

from logitkit.compiler import ABSENT, inlined, kernel
from logitkit.matrix.prefetch import prefetch
from logitkit.typedefs import Array

_ROWS_PER_STREAM = 8
_CACHE_LINE_BYTES = 64
_COLUMN_TILE_CELLS = 65_536
_GATHER_ROWS = 64
_SHORT_ROW_BYTES = 1024


def sweep(
    raw: Array,
    centre: Array,
    slopes: Array,
    constant: Array,
    row_function: Any,
    y: Array,
    weights: Array | None,
    offset: Array | None,
) -> tuple[float, Array]:
    """Apply `row_function` to the scores (raw - centre) @ slopes + constant + offset.

    Returns its summed value, and the sum of its residuals r followed by (raw - centre)ᵀ r.
    """
    flat, row_step, column_step = flattened(raw)
    per_row = (y, ABSENT if weights is None else weights, ABSENT if offset is None else offset)
    loop, step = (_by_rows, row_step) if column_step == 1 else (_by_columns, column_step)
    sums = np.zeros(len(slopes) + 2)
    loop(flat, step, centre, slopes, float(constant), row_function.ctypes, per_row, sums)
    return sums[0], sums[1:]


def moments(raw: Array, centre: Array, weights: Array) -> Array:
    """`Dense.moments` of raw - centre."""
    sums = np.zeros((3, len(centre)))
    _moments(*flattened(raw), centre, weights, sums[0], sums[1], sums[2])
    return sums


def gather(raw: Array, picks: Array, centre: Array, out: Array) -> None:
    """Write raw[picks] - centre into the last columns of the row-major `out`."""
    _gather(*flattened(raw), picks, centre, out)


def flattened(raw: Array) -> tuple[Array, int, int]:
    """A flat view and two steps, which serve slices of either layout with one signature."""
    n, p = raw.shape
    row_step, column_step = (stride // raw.itemsize for stride in raw.strides)
    span = (n - 1) * row_step + (p - 1) * column_step + 1
    flat = np.lib.stride_tricks.as_strided(raw, (span,), (raw.itemsize,), writeable=False)
    return flat, row_step, column_step


@inlined(_nrt=False)
def _load_row(per_row: Any, row: Any, tile: Any, slot: Any, constant: float) -> None:
    """Put a row's starting score, outcome and weight into a column of the tile."""
    y, weights, offset = per_row
    tile[0, slot] = constant + offset[row] if len(offset) else constant
    tile[1, slot] = y[row]
    tile[2, slot] = weights[row] if len(weights) else 1.0


@kernel
def _gather(x: Any, row_step: int, column_step: int, picks: Any, centre: Any, out: Any) -> None:
    n, p = len(picks), len(centre)
    first = uint64(out.shape[1] - p)
    if column_step == 1:
        for i in range(n):
            start, later = uint64(picks[i] * row_step), picks[min(i + 4, n - 1)] * row_step
            for k in range(0, p, _CACHE_LINE_BYTES // x.itemsize):
                prefetch(x, later + k)
            for j in range(uint64(p)):
                out[i, first + j] = x[start + j] - centre[j]
        return
    for top in range(0, n, _GATHER_ROWS):
        for j in range(uint64(p)):
            for i in range(top, min(top + _GATHER_ROWS, n)):
                place = j * uint64(column_step) + uint64(picks[uint64(i)] * row_step)
                prefetch(x, place + uint64(2 * column_step))
                out[uint64(i), first + j] = x[place] - centre[j]


@kernel
def _by_rows(
    x: Any, step: int, centre: Any, slopes: Any, constant: float, function: Any, per_row: Any,
    sums: Any,
) -> None:  # fmt: skip
    n, p = len(per_row[0]), uint64(len(slopes))
    quarter = (n + 3) // 4
    tile = np.zeros((3, 4 * _ROWS_PER_STREAM))
    starts = np.zeros(4 * _ROWS_PER_STREAM, np.uint64)
    scores, y, weights, products = tile[0], tile[1], tile[2], np.zeros(len(slopes))
    line = _CACHE_LINE_BYTES // x.itemsize
    # The processor looks far enough ahead by itself only along long rows.
    ahead = _ROWS_PER_STREAM * step
    until = ahead + len(slopes) * (len(slopes) * x.itemsize <= _SHORT_ROW_BYTES)
    for first in range(0, quarter, _ROWS_PER_STREAM):
        count = 4 * min(_ROWS_PER_STREAM, quarter - first)
        for slot in range(count):
            wanted = first + (slot >> 2) + (slot & 3) * quarter
            row = uint64(min(wanted, n - 1))
            starts[slot] = row * uint64(step)
            _load_row(per_row, row, tile, uint64(slot), constant)
            if wanted >= n:  # the last stream is padded with weightless repeats
                weights[slot] = 0.0
        for i in range(0, count, 4):
            a, b, c, d = starts[i], starts[i + 1], starts[i + 2], starts[i + 3]
            for k in range(ahead, until, line):
                prefetch(x, a + uint64(k))
                prefetch(x, b + uint64(k))
            za = zb = zc = zd = 0.0
            for j in range(p):
                za += minus(x[a + j], centre[j]) * slopes[j]
                zb += minus(x[b + j], centre[j]) * slopes[j]
                zc += minus(x[c + j], centre[j]) * slopes[j]
                zd += minus(x[d + j], centre[j]) * slopes[j]
            scores[i] += za
            scores[i + 1] += zb
            scores[i + 2] += zc
            scores[i + 3] += zd
        sums[0] += function(scores.ctypes, y.ctypes, weights.ctypes, count, 1)
        sums[1] += _total(scores, count)
        for i in range(0, count, 4):
            a, b, c, d = starts[i], starts[i + 1], starts[i + 2], starts[i + 3]
            for k in range(ahead, until, line):
                prefetch(x, c + uint64(k))
                prefetch(x, d + uint64(k))
            ra, rb, rc, rd = scores[i], scores[i + 1], scores[i + 2], scores[i + 3]
            for j in range(p):
                products[j] += (
                    minus(x[a + j], centre[j]) * ra
                    + minus(x[b + j], centre[j]) * rb
                    + minus(x[c + j], centre[j]) * rc
                    + minus(x[d + j], centre[j]) * rd
                )
    for j in range(len(slopes)):
        sums[j + 2] = products[j]


@kernel
def _by_columns(
    x: Any, step: int, centre: Any, slopes: Any, constant: float, function: Any, per_row: Any,
    sums: Any,
) -> None:  # fmt: skip
    n, p = len(per_row[0]), len(slopes)
    height = min(max(_COLUMN_TILE_CELLS // p, 256), 2048) // 32 * 32
    tile = np.zeros((3, height))
    scores, y, weights = tile[0], tile[1], tile[2]
    # The last group of four is padded with repeats of the last column, with slope 0.
    padded = np.zeros((3, p + 3))
    centres, factors, products = padded[0], padded[1], padded[2]
    for j in range(p):
        centres[j], factors[j] = centre[j], slopes[j]
    for first in range(0, n, height):
        count = min(height, n - first)
        short = count if p > n else 0  # the columns end before the processor starts to look ahead
        for i in range(uint64(count)):
            _load_row(per_row, uint64(first) + i, tile, i, constant)
        for j in range(0, p, 4):
            a, b, c, d = _four_columns(j, p, step, first)
            _prefetch_columns(x, a + uint64(4 * step), step, short)
            ca, cb, cc, cd = centres[j], centres[j + 1], centres[j + 2], centres[j + 3]
            fa, fb, fc, fd = factors[j], factors[j + 1], factors[j + 2], factors[j + 3]
            for i in range(uint64(count)):
                scores[i] += (
                    minus(x[a + i], ca) * fa
                    + minus(x[b + i], cb) * fb
                    + minus(x[c + i], cc) * fc
                    + minus(x[d + i], cd) * fd
                )
        sums[0] += function(scores.ctypes, y.ctypes, weights.ctypes, count, 1)
        sums[1] += _total(scores, count)
        for j in range(0, p, 4):
            a, b, c, d = _four_columns(j, p, step, first)
            _prefetch_columns(x, a + uint64(4 * step), step, short)
            ca, cb, cc, cd = centres[j], centres[j + 1], centres[j + 2], centres[j + 3]
            ga = gb = gc = gd = 0.0
            for i in range(uint64(count)):
                ga += minus(x[a + i], ca) * scores[i]
                gb += minus(x[b + i], cb) * scores[i]
                gc += minus(x[c + i], cc) * scores[i]
                gd += minus(x[d + i], cd) * scores[i]
            products[j] += ga
            products[j + 1] += gb
            products[j + 2] += gc
            products[j + 3] += gd
    for j in range(p):
        sums[j + 2] = products[j]


@kernel
def _moments(
    x: Any, row_step: int, column_step: int, centre: Any, weights: Any, sums: Any, squares: Any,
    largest: Any,
) -> None:  # fmt: skip
    n, p = uint64(len(weights)), uint64(len(centre))
    if column_step == 1:
        for i in range(n):
            start, weight = i * uint64(row_step), weights[i]
            for j in range(p):
                value = minus(x[start + j], centre[j])
                sums[j] += weight * value
                squares[j] += weight * value * value
                largest[j] = max(largest[j], abs(value))
        return
    for j in range(p):
        start, total, square = j * uint64(column_step), 0.0, 0.0
        most: Any = 0
        for i in range(n):
            value = minus(x[start + i], centre[j])
            total += weights[i] * value
            square += weights[i] * value * value
            most = max(most, np.float64(abs(value)).view(np.int64))  # integers vectorise
        sums[j], squares[j], largest[j] = total, square, np.int64(most).view(np.float64)


@inlined(fastmath=False)
def minus(value: float, centre: float) -> float:
    # Compiled without reordering, so that centring always comes before multiplying.
    return value - centre


@inlined(fastmath={"reassoc"}, _nrt=False)
def _total(values: Any, count: int) -> float:
    total = 0.0
    for i in range(uint64(count)):
        total += values[i]
    return total


@inlined(_nrt=False)
def _prefetch_columns(x: Any, start: Any, step: int, count: int) -> None:
    for column in range(4):
        for i in range(0, count, _CACHE_LINE_BYTES // x.itemsize):
            prefetch(x, start + uint64(column * step + i))


@inlined()
def _four_columns(j: int, p: int, step: int, row: int) -> tuple[Any, Any, Any, Any]:
    """Where `row` lies in column j and in the next three."""
    return (
        uint64(j * step + row),
        uint64(min(j + 1, p - 1) * step + row),
        uint64(min(j + 2, p - 1) * step + row),
        uint64(min(j + 3, p - 1) * step + row),
    )
