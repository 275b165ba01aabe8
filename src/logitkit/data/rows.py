"""Rows in memory, cut into batches whose results are added in a fixed order."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitkit.data.threads import map_in_order
from logitkit.matrix import Block, Matrix
from logitkit.matrix.dense import Dense, add_moments, can_sweep
from logitkit.typedefs import Array

Result = TypeVar("Result")

# Up to this many cells, the batches are copied out once and NumPy does all the work.
COPY_CELLS = 2_000_000
SMALL_CELLS = 200_000
_BATCH_BYTES, _MAX_BATCH_BYTES = 1 << 20, 1 << 24
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 2048, 16_384
_TASK_CELLS = 3_200_000
_PROBE_ROWS = 15


class Batch(NamedTuple):
    X: Block
    y: Array
    weights: Array | None
    offset: Array | None
    rows: slice  # its place among all rows

    def scores(self, coef: Array) -> Array:
        scores = self.X.product(coef)
        if self.offset is not None:
            scores += self.offset
        return scores

    def weighted(self, per_row: Array) -> Array:
        return per_row if self.weights is None else per_row * self.weights


class Rows:
    """A data set whose batches hold `X - centre`, after a column of ones if `intercept`.

    `picks` selects rows of a dense X; `y`, `weights` and `offset` then belong to those rows.
    How rows are cut up depends on their shape alone, so thread counts change no result.
    """

    def __init__(
        self,
        X: Matrix,
        y: Array,
        weights: Array | None,
        offset: Array | None,
        centre: Array,
        intercept: bool,
        *,
        n_scores: int = 1,
        may_compile: bool = True,
        picks: Array | None = None,
        precision: Any = np.float64,
    ) -> None:
        self.X, self.y, self.weights, self.offset = X, y, weights, offset
        self.centre, self.intercept, self.precision = centre, intercept, precision
        self.n_rows, self.n_scores, self.may_compile = len(y), n_scores, may_compile
        self.n_columns: int = X.shape[1] + intercept
        self._picks = picks
        self._gathered = None
        self._copies: dict[int, Batch] = {}
        if isinstance(X, np.ndarray):
            self.cells, task_cells = self.n_rows * self.n_columns, _TASK_CELLS
            self.in_place = picks is None and self.cells * n_scores > COPY_CELLS
            compile_for_x = may_compile and X.size * n_scores > COPY_CELLS and can_sweep(X)
            self.compiled = self.in_place and compile_for_x
            # One allocation gets huge pages; one per batch would spend more on faults.
            if picks is not None and compile_for_x:
                self._gathered = np.empty((self.n_rows, self.n_columns), precision)
            row_bytes = (self.n_columns + n_scores - 1) * (8 if precision is np.float64 else 4)
            height = min(max(_BATCH_BYTES // row_bytes, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
            height = min(height, _MAX_BATCH_BYTES // row_bytes + 1)
            whole = self.n_rows <= height and not self.in_place
        else:
            self.cells, height = X.size + self.n_rows * intercept, self.n_rows
            whole = self.is_small
            self.in_place, self.compiled = False, may_compile and not whole
            # Each task returns a vector of all columns, or even a Gram.
            task_cells = max(_TASK_CELLS, self.n_columns * min(self.n_columns, 2000))
        self._only = self._cut(slice(0, self.n_rows)) if whole else None
        if not whole:
            n_tasks = min(2 * (1 + self.cells // (2 * task_cells)), self.n_rows)
            self._tasks = [_split(task, height) for task in _even_parts(self.n_rows, n_tasks)]

    @property
    def is_small(self) -> bool:
        """Whether a pass is so cheap that compiled code, float32 and saving steps gain nothing."""
        return self.cells * self.n_scores <= SMALL_CELLS

    @property
    def is_borrowed(self) -> bool:
        """Whether passes read X itself, so that they would see a change to it."""
        return self.in_place or not isinstance(self.X, np.ndarray)

    def like(self, **changes: Any) -> Rows:
        """The same rows, but for some of the constructor's arguments."""
        names = ("X", "y", "weights", "offset", "centre", "intercept", "n_scores", "may_compile")
        return Rows(**{name: getattr(self, name) for name in names} | changes)

    def take(self, picks: Array, inflation: Array, precision: Any) -> Rows:
        """A copy of some rows, each standing for `inflation` rows."""
        y, weights, offset = self._per_row(picks)
        weights = inflation if weights is None else weights * inflation
        return self.like(
            y=y, weights=weights, offset=offset, may_compile=self.compiled, picks=picks,
            precision=precision,
        )  # fmt: skip

    def with_columns(self, chosen: Array) -> Rows:
        """A copy of some columns of X, beside the intercept."""
        X = self.X[:, chosen] if isinstance(self.X, np.ndarray) else self.X.columns(chosen)
        return self.like(X=X, centre=self.centre[chosen])

    def by_columns(self, chosen: Array) -> tuple[Any, Array, Array]:
        """Some columns of X, for coordinate descent: a CSC matrix, centred dense columns as
        rows, and where each of the chosen lies. ~k stands for dense column k.
        """
        from scipy.sparse import csc_array

        if isinstance(self.X, np.ndarray):
            at, slots = np.unique(chosen, return_inverse=True)
            csc, dense, places = csc_array((self.n_rows, 0)), self.X[:, at], ~slots
        else:
            csc, dense, at = self.X.csc, self.X.dense.values, self.X.dense_at
            places = np.arange(self.X.n_columns)
            places[at] = ~np.arange(len(at))
            places = places[chosen]
        return csc, np.subtract(dense.T, self.centre[at, None], order="C"), places

    def entries_by_column(self) -> Array:
        """How many values a sparse X stores in each column."""
        assert not isinstance(self.X, np.ndarray)
        counts = np.diff(self.X.csc.indptr)
        counts[self.X.dense_at] = self.n_rows
        return np.concatenate([np.full(int(self.intercept), self.n_rows), counts])

    def reduce(
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every batch, combined."""
        if self._only is not None:
            return function(self._only)
        return self._over_batches(lambda rows: function(self._batch(rows)), combine)

    def reduce_columns(
        self, chosen: Array, precision: Any, function: Callable[[Block, slice], Array]
    ) -> Array:
        """The sum of `function` of some columns, in rising order, of every batch."""
        X, everything = self.X, len(chosen) == self.n_columns
        has_ones = bool(self.intercept and chosen[0] == 0)
        raw = slice(None) if everything else chosen[int(has_ones) :] - self.intercept

        def run(rows: slice) -> Array:
            if self.in_place and isinstance(X, np.ndarray):
                copy = Dense.centred(X[rows][:, raw], self.centre[raw], has_ones, precision)
                return function(copy, rows)
            block = (self._only or self._batch(rows)).X
            block = block if everything else block.columns(chosen)
            if isinstance(block, Dense):
                block = Dense(block.values.astype(precision, copy=False))
            return function(block, rows)

        return run(self._only.rows) if self._only else self._over_batches(run, operator.add)

    def sweep(
        self, coef: Array, row_function: Any, weights: Array | None, offset: Array | None
    ) -> tuple[float, Array]:
        """The sum of a compiled row function of the scores, and Xᵀ times its residuals."""
        from logitkit.matrix import dense_sweep

        X, skip = self.X, int(self.intercept)

        def run(rows: slice) -> tuple[float, Array]:
            y, own_weights, own_offset = self.y[rows], _part(weights, rows), _part(offset, rows)
            if not isinstance(X, np.ndarray):
                block = self._batch(rows).X
                assert not isinstance(block, Dense)
                return block.sweep(coef, row_function, y, own_weights, own_offset)
            constant = coef[..., 0] if skip else np.zeros(coef.shape[:-1])
            model = (X[rows], self.centre, np.array(coef[..., skip:]), constant, row_function)
            if coef.ndim == 1:
                total, sums = dense_sweep.sweep(*model, y, own_weights, own_offset)
            else:
                total, sums = dense_sweep.sweep_classes(*model, y, own_weights)
            return total, sums[..., 1 - skip :]

        return self._over_tasks(run, add_each)

    def moments(self) -> Array:
        """For each column: Σ weight · x, Σ weight · x², and the largest |x|."""
        return self.weighted_moments(np.ones(self.n_rows) if self.weights is None else self.weights)

    def weighted_moments(self, weights: Array) -> Array:
        X = self.X
        if not (self.compiled and isinstance(X, np.ndarray)):
            return self.reduce(lambda batch: batch.X.moments(weights[batch.rows]), add_moments)
        from logitkit.matrix.dense_sweep import moments

        sums = self._over_tasks(lambda i: moments(X[i], self.centre, weights[i]), add_moments)
        ones = np.array([[weights.sum()], [weights.sum()], [1.0]])
        return np.hstack([ones, sums]) if self.intercept else sums

    def rough_product(self, coef: Array) -> Array:
        """Xθ for all rows. A large X is centred after multiplying, which can cost digits."""
        X, join = self.X, functools.partial(np.concatenate, axis=-1)
        if not (self.in_place and isinstance(X, np.ndarray) and X.dtype == np.float64):
            return join(self.reduce(lambda batch: [batch.X.product(coef)]))
        slopes = coef[..., int(self.intercept) :]
        constant = (coef[..., 0] if self.intercept else 0.0) - slopes @ self.centre
        if self._is_wide_by_column():
            parts = map_in_order(
                lambda part: slopes[..., part] @ X[:, part].T, self._column_tasks()
            )
            scores = functools.reduce(operator.add, parts)
        else:
            scores = join(self._over_tasks(lambda rows: [(X[rows] @ slopes.T).T], operator.add))
        return np.asarray(scores + np.asarray(constant)[..., None])

    def rough_transposed_product(self, per_row: Array) -> Array:
        """Xᵀr over all rows, centred as in `rough_product`."""
        X = self.X
        if not (self.in_place and isinstance(X, np.ndarray) and X.dtype == np.float64):
            return self.reduce(lambda batch: batch.X.transposed_product(per_row[..., batch.rows]))
        if self._is_wide_by_column():
            parts = map_in_order(lambda part: per_row @ X[:, part], self._column_tasks())
            sums = np.concatenate(list(parts), axis=-1)
        else:
            sums = self._over_tasks(lambda rows: per_row[..., rows] @ X[rows], operator.add)
        total = per_row.sum(axis=-1, keepdims=True)
        sums -= total * self.centre
        return np.concatenate([total, sums], axis=-1) if self.intercept else sums

    def _is_wide_by_column(self) -> bool:
        return self.n_columns > self.n_rows and np.isfortran(np.asarray(self.X))

    def _column_tasks(self) -> list[slice]:
        return [slice(p.start, p.stop) for p in _even_parts(self.X.shape[1], len(self._tasks))]

    def _over_batches(
        self, function: Callable[[slice], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        def run(task: Sequence[slice]) -> Result:
            return functools.reduce(combine, map(function, task))

        return functools.reduce(combine, map_in_order(run, self._tasks))

    def _over_tasks(
        self, function: Callable[[slice], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        spans = [slice(task[0].start, task[-1].stop) for task in self._tasks]
        return functools.reduce(combine, map_in_order(function, spans))

    def _batch(self, rows: slice) -> Batch:
        if self.in_place:
            return self._cut(rows)
        if rows.start not in self._copies:
            self._copies[rows.start] = self._cut(rows)
        return self._copies[rows.start]

    def _cut(self, rows: slice) -> Batch:
        X: Block
        if not isinstance(self.X, np.ndarray):
            X = self.X[rows].centred(self.centre, self.intercept, self.compiled)
        elif self._picks is None or self._gathered is None:
            raw = self.X[rows if self._picks is None else self._picks[rows]]
            X = Dense.centred(raw, self.centre, self.intercept, self.precision)
        else:
            from logitkit.matrix.dense_sweep import gather

            X = Dense(self._gathered[rows])
            X.values[:, 0] = 1.0  # overwritten if there is no intercept
            gather(self.X, self._picks[rows], self.centre, X.values)
        return Batch(X, *self._per_row(rows), rows)

    def _per_row(self, rows: slice | Array) -> tuple[Array, Array | None, Array | None]:
        return self.y[rows], _part(self.weights, rows), _part(self.offset, rows)


def typical_row(X: Matrix, weights: Array | None) -> Array:
    """Each column's median over a few rows; 0 for a column that is stored sparsely.

    As a centre this beats the mean: it costs no pass, one huge value does not move it,
    and a constant column becomes exactly zero.
    """
    if not isinstance(X, np.ndarray):
        centre = np.zeros(X.n_columns)
        centre[X.dense_at] = typical_row(X.dense.values, weights)
        return centre
    if weights is None or weights.all():
        probe = X[:: max(len(X) // _PROBE_ROWS, 1)]
    else:
        used = np.flatnonzero(weights)
        probe = X[used[:: max(len(used) // _PROBE_ROWS, 1)]]
    return np.array(np.sort(probe, axis=0)[len(probe) // 2], np.float64)


def add_each(first: Any, second: Any) -> Any:
    """Combines results that are tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def _part(values: Array | None, rows: slice | Array) -> Array | None:
    return None if values is None else values[rows]


def _even_parts(n: int, parts: int) -> list[range]:
    return [range(n * i // parts, n * (i + 1) // parts) for i in range(parts)]


def _split(rows: range, height: int) -> list[slice]:
    parts = _even_parts(len(rows), -(-len(rows) // height))
    return [slice(rows.start + part.start, rows.start + part.stop) for part in parts]
