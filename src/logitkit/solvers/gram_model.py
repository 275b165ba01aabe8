"""Minimises a quadratic plus a penalty exactly, from the quadratic's matrix.

Coordinate descent finds roughly which coefficients are not zero. An active-set method then
solves for those by Cholesky, which correlated columns do not slow down.
"""

from typing import Any

import numpy as np

from logitkit.hessian.curvature import Curvature
from logitkit.matrix.cholesky import Cholesky
from logitkit.penalty import Penalty
from logitkit.solvers.loop import Proposal
from logitkit.typedefs import Array

_DAMPING = 1e-12
_LEAST_SINGLE_PIVOT = 1e-4
_MAX_ROUNDS = 50
_FEW_EDGES, _MOST_EDGES = 8, 100
_SWEEPS, _SWEEP_SHARE = 30, 1e-3


class GramModel:
    """The loss near one point, as a function of the `chosen` coefficients."""

    def __init__(self, curvature: Curvature, chosen: Array, is_large: bool, double: bool) -> None:
        """A large model may use compiled code and, unless `double`, float32 while that will do."""
        self.chosen, self._curvature, self._is_large = chosen, curvature, is_large
        self.fell_back = False
        self._form(np.float32 if is_large and not double else np.float64)

    def minimise(self, start: Array, gradient: Array, penalty: Penalty, enough: float) -> Proposal:
        """Exact where it gains less than `enough`; a larger step is only roughly the best."""
        x, slopes = start.copy(), gradient.copy()
        scale = self._matrix.diagonal() + penalty.ridge + 1e-300
        for rounds in range(_MAX_ROUNDS + 1):
            slope = penalty.slope(x, slopes)
            low, high = penalty.cell(x, slope)
            inside = (low < x) & (x < high)
            gain = -0.5 * float((gradient + slopes).dot(x - start)) - penalty.change(start, x)
            waiting = float((slope * slope / scale).dot(~inside))
            exact = rounds > 0 and waiting <= 1e-6 * enough
            is_good_enough = rounds and gain > enough and waiting < 1e-3 * gain
            if exact or is_good_enough or rounds == _MAX_ROUNDS:
                break
            if self._is_large and len(x) > 50 and waiting:
                from logitkit.solvers.descent_kernels import descend_gram

                descend_gram(self._matrix, slopes, x, penalty.arrays(), _SWEEPS, _SWEEP_SHARE)
                slope = penalty.slope(x, slopes)
                low, high = penalty.cell(x, slope)
                free = np.flatnonzero((low < x) & (x < high))
            else:
                free = np.flatnonzero(inside | (slope != 0))
            while len(free):
                factor = self._factor(free, penalty.ridge[free])
                if self.precision is np.float32 and factor.least_pivot() < _LEAST_SINGLE_PIVOT:
                    self.fell_back = True
                    self._form(np.float64)
                    return self.minimise(start, gradient, penalty, enough)
                before = x.copy()
                x[free], going_on = _walk(factor, x[free], slope[free], low[free], high[free])
                if len(free := free[going_on]):
                    slope += self._matrix.dot(x - before) + penalty.ridge * (x - before)
            slopes = gradient + self._matrix.dot(x - start)
        return Proposal(x, gain, exact)

    def half_square(self, move: Array) -> float:
        return 0.5 * float(move.dot(self._matrix.dot(move)))

    def _form(self, precision: Any) -> None:
        self.precision, self._matrix = precision, self._curvature.submatrix(self.chosen, precision)
        self._last: tuple[Array, Array, Cholesky] | None = None
        diagonal = self._matrix.diagonal()
        if precision is np.float32 and not ((diagonal > 1e-25) & (diagonal < 1e30)).all():
            self._form(np.float64)

    def _factor(self, free: Array, ridge: Array) -> Cholesky:
        last = self._last
        if last and np.array_equal(last[0], free) and np.array_equal(last[1], ridge):
            return last[2]
        matrix = self._matrix.take(free, 0).take(free, 1)
        diagonal = matrix.diagonal() + ridge
        # Repeated columns, or more of them than rows, make it singular. The step is then long,
        # and ends where some coefficient reaches zero.
        for damping in (_DAMPING, 1e-9, 1e-6, 1e-3, 1.0):
            matrix.flat[:: len(free) + 1] = diagonal * (1 + damping) + 1e-300
            # Damping must not hide that float32 is not enough.
            if (factor := Cholesky(matrix)).exists or self.precision is np.float32:
                break
        self._last = (free, ridge, factor)
        return factor


def _walk(factor: Cholesky, x: Array, slope: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """Go towards the minimum, holding each coefficient that meets the edge of its interval.

    After many edges a new factor is the quicker way on. Also returns which coefficients need one.
    """
    step, held = -factor.solve(slope), np.zeros(len(x), bool)
    corrections = np.empty((min(len(x), _MOST_EDGES), len(x)))
    for count in range(len(corrections)):
        edge = np.where(step > 0, high, low)
        room = np.where(step != 0, (edge - x) / step, np.inf)
        j = int(room.argmin())
        if not room[j] < 1:
            return np.clip(x + step, low, high), np.zeros(len(x), bool)
        if np.count_nonzero(blocked := room == 0) > _FEW_EDGES:
            return x, ~(held | blocked)
        x = np.clip(x + room[j] * step, low, high)
        x[j], held[j] = edge[j], True
        # Column j of the inverse of the matrix without the coefficients held so far.
        column = factor.solve(1.0 * (np.arange(len(x)) == j))
        column -= corrections[:count, j].dot(corrections[:count])
        if not column[j] > 0:
            break
        corrections[count] = column / np.sqrt(column[j])
        step = np.where(held, 0.0, (1 - room[j]) * (step - column * (step[j] / column[j])))
    return x, ~held
