"""Minimises a quadratic plus a penalty from the columns, where their Gram would cost too much.

The intercepts are eliminated, so that each move is made as if its column were centred.
"""

import itertools
from typing import Any

import numpy as np

from logitkit.compiler import ABSENT
from logitkit.data.column_store import ColumnStore
from logitkit.data.threads import map_in_order
from logitkit.hessian.curvature import Curvature
from logitkit.penalty import Penalty
from logitkit.solvers import descent_kernels
from logitkit.solvers.conjugate_gradients import conjugate_gradients
from logitkit.solvers.loop import Proposal
from logitkit.typedefs import Array

_SWEEPS_PER_ROUND, _CONJUGATE_STEPS = 10, 40
_TASKS = 4
# What descent may leave undone: a share of `enough` at the end, and of the gain before that.
_FINAL_SHARE, _ROUGH_SHARE = 2e-4, 0.07


class ColumnModel:
    """The loss near one point, as a function of the `chosen` coefficients."""

    def __init__(
        self,
        curvature: Curvature,
        store: ColumnStore,
        chosen: Array,
        max_sweeps: int,
        is_slow: bool,
    ) -> None:
        """Where descent `is_slow`, a sweep's gain says little of what is left."""
        self.chosen, self.sweeps_left, self._is_slow = chosen, max_sweeps, is_slow
        rows, variances = curvature.loss.rows, np.atleast_2d(curvature.variances)
        classes, columns = np.divmod(chosen, rows.n_columns)
        self._is_slope = columns >= rows.intercept
        entries = store.get(columns[self._is_slope] - rows.intercept)
        diagonal, q = curvature.diagonal_less_outer
        self._columns = (entries, classes[self._is_slope], diagonal, q)
        size = len(entries[0])
        squares, crossed = np.empty(size), np.empty((size, len(variances)))

        def add_up(first: int) -> None:
            descent_kernels.column_sums(self._columns, variances, first, _TASKS, squares, crossed)

        list(map_in_order(add_up, range(_TASKS)))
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
        shuffle, settled, total, last = np.random.default_rng(0).permutation, False, 0.0, np.inf
        for sweep in range(1, self.sweeps_left + 1):
            self.sweeps_left -= 1
            gained = descent_kernels.descend_columns(
                self._columns, borders, state, reduced, self._curvatures, x, own.arrays(),
                shuffle(len(x)),
            )  # fmt: skip
            total += gained
            left, last = gained / max((1 - gained / last) * (not self._is_slow), 1e-3), gained
            settled = left <= _FINAL_SHARE * enough and gained <= 0.1 * total
            if settled or (total > enough and left <= _ROUGH_SHARE * total):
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
                return np.asarray(trial)
        return x

    def _times(self, moves: Array) -> Array:
        products = np.empty(len(moves))
        descent_kernels.apply_moves(self._columns, self._borders, self._state(), moves, products)
        return products

    def _state(self) -> tuple[Array, Array, Array]:
        return (
            np.zeros(shape := self._columns[2].shape),
            np.zeros(shape[1]),
            np.zeros(self._borders.shape[1]),
        )

    def _half_square(self, state: Any) -> float:
        """dᵀHd / 2 for the moves d that made this state."""
        scaled, outer, border = state
        change = np.divide(scaled, self._columns[2], out=np.zeros_like(scaled), where=scaled != 0)
        return 0.5 * float(np.vdot(scaled, change) - outer.dot(outer) - border.dot(border))
