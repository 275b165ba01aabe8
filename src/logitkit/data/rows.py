"""Rows in memory, cut into batches whose results are added in a fixed order."""

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.threads import map_in_order
from logitkit.matrix import Block, Matrix, is_sparse
from logitkit.matrix.dense import Dense, add_moments, can_sweep
from logitkit.typedefs import Array

# Up to this many cells, the batches are copied out once and NumPy does all the work.
COPY_CELLS = 2_000_000
SMALL_CELLS = 200_000
_BATCH_BYTES, _MAX_BATCH_BYTES = 1 << 20, 1 << 24
_MIN_BATCH_ROWS, _MAX_BATCH_ROWS = 2048, 16_384
_TASK_CELLS, _LEAST_TASK_ROWS = 3_200_000, 512
_PROBE_ROWS = 15
_ARGUMENTS = (
    "X", "y", "weights", "offset", "centre", "intercept", "n_scores", "may_compile", "trials",
    "groups", "place",
)  # fmt: skip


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


class Place(NamedTuple):
    """Of a part among `PartedRows`."""

    number: int
    cells: int  # of all the parts, which decide how each is treated


class Rows:
    """A data set whose batches hold `X - centre`, after a column of ones if `intercept`.

    `picks` selects rows of a dense X; `y`, `weights` and `offset` then belong to those rows.
    With several scores, `offset` has a row for each.
    How rows are cut up depends on their shape alone, so thread counts change no result.

    Only code that runs under `over_parts` or `reduce` may read the arrays with a value per row.
    """

    is_parted = on_device = False
    inflation = 1.0  # the most rows that one row of a sample stands for
    spare_bytes = sys.maxsize  # for copies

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
        trials: Array | None = None,
        groups: Array | None = None,
        place: Place | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.offset = X, y, weights, offset
        self.centre, self.intercept, self.precision = centre, intercept, precision
        self.n_rows, self.n_scores, self.may_compile = len(y), n_scores, may_compile
        self.trials, self.groups, self.place = trials, groups, place
        self.n_columns: int = X.shape[1] + intercept
        self._picks = picks
        self._gathered: Array | None = None
        self._moments: Array | None = None
        self.last_sweep: tuple[Array, Array] | None = None  # its coefficients and their Xθ
        self._copies: dict[int, Batch] = {}
        self._lay_out()

    def _lay_out(self) -> None:
        """Cuts the rows into tasks and batches, and decides how those are read."""
        X, picks, place, precision = self.X, self._picks, self.place, self.precision
        n_scores, may_compile, intercept = self.n_scores, self.may_compile, self.intercept
        if isinstance(X, np.ndarray):
            self.cells = place.cells if place else self.n_rows * self.n_columns
            task_cells = _TASK_CELLS
            self.in_place = picks is None and self.cells * n_scores > COPY_CELLS
            is_large = (place.cells if place else X.size) * n_scores > COPY_CELLS
            compile_for_x = may_compile and is_large and can_sweep(X)
            self.compiled = self.in_place and compile_for_x
            # One allocation gets huge pages; one per batch would spend more on faults.
            if picks is not None and compile_for_x:
                self._gathered = np.empty((self.n_rows, self.n_columns), precision)
            row_bytes = (self.n_columns + n_scores - 1) * (8 if precision is np.float64 else 4)
            height = min(max(_BATCH_BYTES // row_bytes, _MIN_BATCH_ROWS), _MAX_BATCH_ROWS)
            height = min(height, _MAX_BATCH_BYTES // row_bytes + 1)
            whole = self.n_rows <= height and not self.in_place
        else:
            self.cells = place.cells if place else X.size + self.n_rows * intercept
            height, whole = self.n_rows, self.is_small
            self.in_place, self.compiled = False, may_compile and not whole
            # Each task returns a vector of all columns, or even a Gram.
            task_cells = max(2 * _TASK_CELLS, 4 * self.n_columns * min(self.n_columns, 500))
        self._only = self._cut(slice(0, self.n_rows)) if whole else None
        if not whole:
            pairs = min(self.cells // (2 * task_cells), self.n_rows // (2 * _LEAST_TASK_ROWS))
            n_tasks = 1 if place else min(2 * (1 + pairs), self.n_rows)
            self._tasks = [even_slices(task, height) for task in _even_parts(self.n_rows, n_tasks)]

    @property
    def is_small(self) -> bool:
        """Whether a pass is so cheap that compiled code, float32 and saving steps gain nothing."""
        return bool(self.cells * self.n_scores <= SMALL_CELLS)

    @property
    def is_borrowed(self) -> bool:
        """Whether passes read X itself, so that they would see a change to it."""
        return self.in_place or self.is_parted or not isinstance(self.X, np.ndarray)

    @property
    def has_dear_passes(self) -> bool:
        """Whether these are dense rows so large that it pays to save a pass over them."""
        return self.in_place or (self.is_parted and isinstance(self.X, np.ndarray))

    @property
    def number(self) -> int:
        """Among the parts."""
        return self.place.number if self.place else 0

    def over_parts[Result](
        self,
        function: Callable[[Rows], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every part, combined. Rows in memory are one part."""
        return function(self)

    def changed(self, function: Callable[[Rows], Rows]) -> Rows:
        """With `function` of every part in its place. The shape is not looked at again."""
        return function(self)

    def like(self, **changes: Any) -> Rows:
        """The same rows, but for some of the constructor's arguments."""
        return type(self)(**{name: getattr(self, name) for name in _ARGUMENTS} | changes)

    def take(self, picks: Array, inflation: Array, precision: Any) -> Rows:
        """A dense copy of some rows, each standing for `inflation` rows."""
        X, (y, weights, offset) = self.X, self._per_row(picks)
        weights = inflation if weights is None else weights * inflation
        if is_sparse(X):
            X, picks = X[picks].toarray(), np.arange(len(picks))
        sample = self.like(
            X=X, y=y, weights=weights, offset=offset, may_compile=self.compiled, picks=picks,
            precision=precision, trials=None, groups=None,
        )  # fmt: skip
        sample.inflation = float(inflation.max())
        return sample

    def with_columns(self, chosen: Array) -> Rows:
        """A copy of some columns of X, beside the intercept."""
        return self.like(X=self._columns_of_x(chosen), centre=self.centre[chosen])

    def intercept_alone(self) -> Rows:
        nothing = np.empty((self.n_rows, 0))
        return Rows(nothing, self.y, self.weights, self.offset, np.empty(0), True)

    def _columns_of_x(self, chosen: Array) -> Matrix:
        return self.X[:, chosen] if isinstance(self.X, np.ndarray) else self.X.columns(chosen)

    def centred_copy(self, precision: Any) -> Rows:
        """The same batches, from a copy of a dense X that has no centre left to subtract."""
        X = self.X
        assert isinstance(X, np.ndarray)
        copy = np.empty_like(X, precision)
        self.over_tasks(
            lambda i: np.subtract(X[i], self.centre, out=copy[i], casting="unsafe").size, max
        )
        return self.like(X=copy, centre=np.zeros_like(self.centre))

    def batch_height(self) -> int:
        """The rows in a batch, of which all have about as many."""
        first = self._tasks[0][0] if self._only is None else self._only.rows
        return int(first.stop - first.start)

    def spans(self) -> list[slice]:
        """The rows of each task."""
        if self._only is not None:
            return [self._only.rows]
        return [slice(task[0].start, task[-1].stop) for task in self._tasks]

    def reduce[Result](
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every batch, combined."""
        if self._only is not None:
            return function(self._only)
        return self._over_batches(lambda rows: function(self.batch(rows)), combine)

    def near(self, values: Any) -> Any:
        """An array, or None, where X lies."""
        return values

    def reduce_near[Result](
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`reduce`, for a function that can work wherever X lies and gives arrays or a tuple.

        On a device, nothing crosses to the host but the combined result. The function must keep
        nothing of a batch, and take its Gram last.
        """
        if not self.in_place:
            return self.reduce(function, combine)

        # Fresh memory for each batch can cost more in page faults than the work on it.
        def run(task: Sequence[slice]) -> Result:
            scratch = np.empty(max(own.stop - own.start for own in task) * self.n_columns)
            return functools.reduce(combine, (function(self._cut(own, scratch)) for own in task))

        return functools.reduce(combine, map_in_order(run, self._tasks))

    def batches(self) -> Iterator[Batch]:
        """One at a time, for results that are too large to hold several of."""
        if self._only is not None:
            return iter([self._only])
        return (self.batch(rows) for task in self._tasks for rows in task)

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
            block = (self._only or self.batch(rows)).X
            block = block if everything else block.columns(chosen)
            if isinstance(block, Dense):
                block = Dense(block.values.astype(precision, copy=False))
            return function(block, rows)

        return run(self._only.rows) if self._only else self._over_batches(run, operator.add)

    def moments(self) -> Array:
        """For each column: Σ weight · x, Σ weight · x², and the largest |x|."""
        if self._moments is None:
            weights = np.ones(self.n_rows) if self.weights is None else self.weights
            self._moments = self.weighted_moments(weights)
        return self._moments

    def weighted_moments(self, weights: Array) -> Array:
        X = self.X
        if not (self.compiled and isinstance(X, np.ndarray)):
            return self.reduce(lambda batch: batch.X.moments(weights[batch.rows]), add_moments)
        from logitkit.matrix.dense_sweep import moments

        sums = self.over_tasks(lambda i: moments(X[i], self.centre, weights[i]), add_moments)
        ones = np.array([[weights.sum()], [weights.sum()], [1.0]])
        return np.hstack([ones, sums]) if self.intercept else sums

    def _over_batches[Result](
        self, function: Callable[[slice], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        def run(task: Sequence[slice]) -> Result:
            return functools.reduce(combine, map(function, task))

        return functools.reduce(combine, map_in_order(run, self._tasks))

    def over_tasks[Result](
        self, function: Callable[[slice], Result], combine: Callable[[Result, Result], Result]
    ) -> Result:
        return functools.reduce(combine, map_in_order(function, self.spans()))

    def batch(self, rows: slice) -> Batch:
        if self.in_place:
            return self._cut(rows)
        if rows.start not in self._copies:
            self._copies[rows.start] = self._cut(rows)
        return self._copies[rows.start]

    def _cut(self, rows: slice, scratch: Array | None = None) -> Batch:
        X: Block
        if not isinstance(self.X, np.ndarray):
            assert is_sparse(self.X)
            X = self.X[rows].centred(self.centre, self.intercept, self.compiled)
        elif self._picks is None or self._gathered is None:
            raw = self.X[rows if self._picks is None else self._picks[rows]]
            X = Dense.centred(raw, self.centre, self.intercept, self.precision, scratch=scratch)
        else:
            from logitkit.matrix.dense_sweep import gather

            X = Dense(self._gathered[rows])
            X.values[:, 0] = 1.0  # overwritten if there is no intercept
            gather(self.X, self._picks[rows], self.centre, X.values)
        return Batch(X, *self._per_row(rows), rows)

    def _per_row(self, rows: slice | Array) -> tuple[Array, Array | None, Array | None]:
        return self.y[rows], part_of(self.weights, rows), part_of(self.offset, rows)


def typical_row(X: Matrix, weights: Array | None) -> Array:
    """Each column's median over a few rows; 0 for a column that is stored sparsely.

    As a centre this beats the mean: it costs no pass, one huge value does not move it,
    and a constant column becomes exactly zero.
    """
    if is_sparse(X):
        centre = np.zeros(X.n_columns)
        centre[X.dense_at] = typical_row(X.dense.values, weights)
        return centre
    if weights is None or weights.all():
        probe = X[:: max(len(X) // _PROBE_ROWS, 1)]
    else:
        used = np.flatnonzero(weights)
        probe = X[used[:: max(len(used) // _PROBE_ROWS, 1)]]
    if not isinstance(probe, np.ndarray):
        return probe.median_row()
    return np.array(np.sort(probe, axis=0)[len(probe) // 2], np.float64)


def add_each(first: Any, second: Any) -> Any:
    """Combines results that are tuples of sums."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def part_of(values: Array | None, rows: slice | Array) -> Array | None:
    return None if values is None else values[..., rows]


def _even_parts(n: int, parts: int) -> list[range]:
    return [range(n * i // parts, n * (i + 1) // parts) for i in range(parts)]


def even_slices(rows: range, height: int) -> list[slice]:
    """The fewest that have at most `height` rows each."""
    parts = _even_parts(len(rows), -(-len(rows) // height))
    return [slice(rows.start + part.start, rows.start + part.stop) for part in parts]
