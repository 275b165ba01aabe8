"""Minimises a quadratic plus a penalty from the columns, where their Gram would cost too much.

The intercepts are eliminated, so that each move is made as if its column were centred.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from logitkit.compiler import ABSENT
from logitkit.data.threads import map_in_order
from logitkit.hessian.curvature import Curvature
from logitkit.matrix.sparse_kernels import entries
from logitkit.penalty import Penalty
from logitkit.solvers import descent_kernels
from logitkit.solvers.conjugate_gradients import conjugate_gradients
from logitkit.solvers.loop import Proposal
from logitkit.typedefs import Array

_SWEEPS_PER_ROUND, _CONJUGATE_STEPS = 10, 40
TUNE = [1e-3, 1e-2]


class ColumnModel:
    """The loss near one point, as a function of the `chosen` coefficients."""

    def __init__(self, curvature: Curvature, chosen: Array, max_sweeps: int) -> None:
        self.chosen, self.sweeps_left = chosen, max_sweeps
        rows, variances = curvature.loss.rows, np.atleast_2d(curvature.variances)
        classes, columns = np.divmod(chosen, rows.n_columns)
        self._is_slope = columns >= rows.intercept
        csc, dense, places = rows.by_columns(columns[self._is_slope] - rows.intercept)
        diagonal, q = curvature.diagonal_less_outer
        self._shape = diagonal.shape
        self._columns = (
            entries(csc), dense, places, classes[self._is_slope], diagonal, q, np.ones(rows.n_rows),
        )  # fmt: skip
        squares, crossed = np.empty(len(places)), np.empty((len(places), len(variances)))

        def add_up(part: slice) -> None:
            sums = (part.start, squares[part], crossed[part])
            descent_kernels.column_sums(self._columns, variances, *sums)

        edges = np.unique(np.linspace(0, 1, 5) ** 3 * len(places) // 1).astype(np.intp)
        list(map_in_order(add_up, list(itertools.starmap(slice, itertools.pairwise(edges)))))
        own = classes[~self._is_slope]
        corner = np.diag(variances.sum(axis=1))
        if len(q):
            corner -= curvature.pair_totals()
        strengths, axes = np.linalg.eigh(corner[np.ix_(own, own)])
        self._whitener = axes / np.sqrt(np.maximum(strengths, 1e-14 * corner.max() + 1e-300))
        self._borders = np.ascontiguousarray(crossed[:, own] @ self._whitener)
        self._curvatures = np.maximum(squares - np.sum(self._borders**2, axis=1), 1e-12 * squares)

    def minimise(self, start: Array, gradient: Array, penalty: Penalty, enough: float) -> Proposal:
        """Accurate where it gains less than `enough`; a larger step is only roughly the best."""
        is_slope, borders = self._is_slope, self._borders
        pull = gradient[~is_slope] @ self._whitener
        origin, reduced, own = (
            start[is_slope],
            gradient[is_slope] - borders @ pull,
            penalty[is_slope],
        )
        x, state = origin.copy(), self._state()
        # A fixed order can be very slow on correlated columns.
        shuffle, settled, total = np.random.default_rng(0).permutation, False, 0.0
        for sweep in range(1, self.sweeps_left + 1):
            self.sweeps_left -= 1
            gained = descent_kernels.descend_columns(
                self._columns, borders, state, reduced, self._curvatures, x, own.arrays(),
                shuffle(len(x)),
            )  # fmt: skip
            total += gained
            settled = gained <= TUNE[0] * max(total, 1e-3 * enough)
            if settled or (total > enough and gained <= TUNE[1] * total):
                break
            if sweep % _SWEEPS_PER_ROUND == 0:
                x, state = self._solve_on_support(origin, reduced, own, x), self._state()
                descent_kernels.apply_moves(self._columns, borders, state, x - origin, ABSENT)
        target = start.copy()
        target[is_slope] = x
        target[~is_slope] -= self._whitener @ (pull + state[2])
        change = reduced.dot(x - origin) + self._half_square(state) + own.change(origin, x)
        return Proposal(target, float(0.5 * pull.dot(pull) - change), settled)

    def _solve_on_support(self, origin: Array, reduced: Array, penalty: Penalty, x: Array) -> Array:
        """Conjugate gradients on the coefficients that are off their kinks and bounds."""
        slopes = reduced + self._times(x - origin)
        slope = penalty.slope(x, slopes)
        low, high = penalty.cell(x, slope)
        free = (low < x) & (x < high)
        inverse = free / (self._curvatures + penalty.ridge + 1e-300)
        iterates = conjugate_gradients(
            lambda v: self._times(v) + penalty.ridge * v, lambda v: inverse * v, -slope * free
        )
        for inner in itertools.islice(iterates, _CONJUGATE_STEPS):
            self.sweeps_left -= 1
            if inner.reduction < 1e-4:
                break
        for length in 0.3 ** np.arange(5):
            trial, state = np.clip(x + length * inner.solution, low, high), self._state()
            descent_kernels.apply_moves(self._columns, self._borders, state, trial - x, ABSENT)
            if slopes.dot(trial - x) + self._half_square(state) + penalty.change(x, trial) < 0:
                return trial
        return x

    def _times(self, moves: Array) -> Array:
        products = np.empty(len(moves))
        descent_kernels.apply_moves(self._columns, self._borders, self._state(), moves, products)
        return products

    def _state(self) -> tuple[Array, Array, Array]:
        return np.zeros(self._shape), np.zeros(self._shape[1]), np.zeros(self._borders.shape[1])

    def _half_square(self, state: Any) -> float:
        """dᵀHd / 2 for the moves d that made this state."""
        scaled, outer, border = state
        change = np.divide(scaled, self._columns[4], out=np.zeros_like(scaled), where=scaled != 0)
        return 0.5 * float(np.vdot(scaled, change) - outer.dot(outer) - border.dot(border))
