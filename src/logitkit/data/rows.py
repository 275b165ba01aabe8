"""Rows in memory, cut into cache-sized batches whose results are added in a fixed order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitkit.data.threads import map_in_order
from logitkit.matrix.dense import Dense, can_sweep
from logitkit.typedefs import Array

Result = TypeVar("Result")

# Up to this many cells, the batches are copied out once and NumPy does all the work.
COPY_CELLS = 2_000_000
_BATCH_BYTES = 1 << 20
_MIN_BATCH_ROWS = 2048
_MAX_BATCH_ROWS = 16_384
_TASK_CELLS = 3_200_000
_PROBE_ROWS = 15


class Batch(NamedTuple):
    X: Dense
    y: Array
    weights: Array | None
    offset: Array | None

    def scores(self, coef: Array) -> Array:
        scores = self.X.product(coef)
        if self.offset is not None:
            scores += self.offset
        return scores

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights


class Rows:
    """A data set whose batches hold `X - centre`, after a column of ones if `intercept`.

    `picks` selects rows of X; `y`, `weights` and `offset` then belong to those rows.
    How rows are cut up depends on their shape alone, so thread counts change no result.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        weights: Array | None,
        offset: Array | None,
        centre: Array,
        intercept: bool,
        *,
        may_compile: bool = True,
        picks: Array | None = None,
        precision: Any = np.float64,
    ) -> None:
        self.X, self.y, self.weights, self.offset = X, y, weights, offset
        self.centre, self.intercept, self.precision = centre, intercept, precision
        self.n_rows = len(y)
        self.n_columns: int = X.shape[1] + intercept
        self._picks = picks
        cells = self.n_rows * self.n_columns
        self.in_place = picks is None and cells > COPY_CELLS
        compile_for_x = may_compile and X.size > COPY_CELLS and can_sweep(X)
        self.compiled = self.in_place and compile_for_x
        # One allocation gets huge pages; one per batch would spend more on faults than copying.
        self._gathered = None
        if picks is not None and compile_for_x:
            self._gathered = np.empty((self.n_rows, self.n_columns), precision)
        row_bytes = self.n_columns * (8 if precision is np.float64 else 4)
        height = min(max(_BATCH_BYTES // row_bytes, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
        self._copies: dict[int, Batch] = {}
        self._only = self._cut(slice(None)) if self.n_rows <= height else None
        if self._only is None:
            n_tasks = 2 * (1 + cells // (2 * _TASK_CELLS))
            self._tasks = [_split(task, height) for task in _even_parts(self.n_rows, n_tasks)]

    def reduce(
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every batch, combined."""
        if self._only is not None:
            return function(self._only)

        def run(task: Sequence[slice]) -> Result:
            return functools.reduce(combine, (function(self._batch(rows)) for rows in task))

        return functools.reduce(combine, map_in_order(run, self._tasks))

    def sweep(self, coef: Array, row_function: Any) -> tuple[float, Array]:
        """The sum of a compiled row function of the scores, and Xᵀ times its residuals."""
        from logitkit.matrix.dense_sweep import sweep

        constant = float(coef[0]) if self.intercept else 0.0
        slopes = np.array(coef[int(self.intercept) :])

        def run(rows: slice) -> Array:
            per_row = self._per_row(rows)
            return sweep(self.X[rows], self.centre, slopes, constant, row_function, *per_row)

        if self._only is not None:
            sums = run(slice(None))
        else:
            spans = [slice(task[0].start, task[-1].stop) for task in self._tasks]
            sums = functools.reduce(operator.add, map_in_order(run, spans))
        return float(sums[0]), sums[2 - self.intercept :]

    def take(self, picks: Array, inflation: Array, precision: Any) -> Rows:
        """A copy of some rows, each standing for `inflation` rows."""
        y, weights, offset = self._per_row(picks)
        weights = inflation if weights is None else weights * inflation
        return Rows(
            self.X, y, weights, offset, self.centre, self.intercept,
            may_compile=self.compiled, picks=picks, precision=precision,
        )  # fmt: skip

    def _batch(self, rows: slice) -> Batch:
        if self.in_place:
            return self._cut(rows)
        if rows.start not in self._copies:
            self._copies[rows.start] = self._cut(rows)
        return self._copies[rows.start]

    def _cut(self, rows: slice) -> Batch:
        if self._picks is None or self._gathered is None:
            raw = self.X[rows if self._picks is None else self._picks[rows]]
            X = Dense.centred(raw, self.centre, self.intercept, self.precision)
        else:
            from logitkit.matrix.dense_sweep import gather

            X = Dense(self._gathered[rows])
            X.values[:, 0] = 1.0  # overwritten if there is no intercept
            gather(self.X, self._picks[rows], self.centre, X.values)
        return Batch(X, *self._per_row(rows))

    def _per_row(self, rows: slice | Array) -> tuple[Array, Array | None, Array | None]:
        weights, offset = self.weights, self.offset
        return (
            self.y[rows],
            None if weights is None else weights[rows],
            None if offset is None else offset[rows],
        )


def typical_row(X: Array, weights: Array | None) -> Array:
    """Each column's median over a few rows.

    As a centre this beats the mean: it costs no pass, one huge value does not move it,
    and a constant column becomes exactly zero.
    """
    if weights is None or weights.all():
        probe = X[:: max(len(X) // _PROBE_ROWS, 1)]
    else:
        used = np.flatnonzero(weights)
        probe = X[used[:: max(len(used) // _PROBE_ROWS, 1)]]
    return np.array(np.sort(probe, axis=0)[len(probe) // 2], np.float64)


def _even_parts(n: int, parts: int) -> list[range]:
    return [range(n * i // parts, n * (i + 1) // parts) for i in range(parts)]


def _split(rows: range, height: int) -> list[slice]:
    parts = _even_parts(len(rows), -(-len(rows) // height))
    return [slice(rows.start + part.start, rows.start + part.stop) for part in parts]
