"""Proximal Newton: each step minimises the penalty plus a quadratic model of the loss.

The model covers a working set: the coefficients that are not zero, and those closest to
leaving zero. It is kept, from step to step and from penalty to penalty, while it fits.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from logitkit.hessian.curvature import Curvature
from logitkit.loss import Loss, Point
from logitkit.penalty import Penalty
from logitkit.solvers.gram_model import GramModel
from logitkit.solvers.loop import State, Status
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.solvers.column_model import ColumnModel

_FEW = 40
_NEARLY_IN = 0.95
_SMALL_GRAM, _MAX_GRAM = 500, 4000
_MAX_SWEEPS = 300
# A model is out of date once a score has moved this far, or a step gains this share of the last.
_FAR, _SLOW = 2.0, 0.05
_LEAST_MISFIT = 0.1


class ProximalNewton:
    """For a loss with no ridge or basis of its own, and a coefficient for each class."""

    def __init__(self, loss: Loss, start: Point) -> None:
        self.loss, self.point = loss, start
        self._model: GramModel | ColumnModel | None = None
        self._anchor = start.theta  # where the model was made
        self._descent_is_slow = self._needs_double = False

    def states(self, penalty: Penalty, tolerance: float) -> Iterator[State]:
        """From `point` until the objective is within `tolerance` of its minimum, relatively."""
        if not math.isfinite(self.point.loss):
            yield State(self.point.theta, self.point.loss, Status.NOT_FINITE)
        last_gain = math.inf
        while True:
            theta, value, gradient, _ = point = self.point
            aim = tolerance * (value + penalty.value(theta))
            wanted, complete = _working_set(point, penalty)
            if not len(wanted):
                yield State(theta, value, Status.CONVERGED)
            model = self._model_of(wanted, penalty)
            chosen, enough = model.chosen, aim / _LEAST_MISFIT**2
            own = penalty[chosen]
            proposal = model.minimise(theta[chosen], gradient[chosen], own, enough)
            target, gain = theta.copy(), proposal.gain
            target[chosen] = proposal.target
            shift = self._shift_from_anchor(target)
            # What a step leaves is its gain, times the square of the model's relative error.
            misfit = min(max(math.expm1(min(shift, 1.0)), _LEAST_MISFIT), 1.0)
            if complete and proposal.exact and shift < _FAR and gain * misfit**2 < aim:
                reached = value - gain - own.change(theta[chosen], proposal.target)
                yield State(target, reached, Status.CONVERGED)
            yield State(theta, value)

            is_fresh = self._anchor is theta
            self._review(model, shift > _FAR or (gain > _SLOW * last_gain and not is_fresh))
            if (found := self._search(target, penalty)) is not None:
                self.point, last_gain = found, gain
            elif is_fresh and self._needs_double and self._descent_is_slow:
                yield State(theta, value, Status.STALLED)
            else:
                self._model = None
                self._needs_double = self._descent_is_slow = is_fresh or self._needs_double

    def is_worth_a_pass(self, move: Array, tolerance: float) -> bool:
        """Whether a move like this one is too long to make without looking at the rows."""
        model = self._model
        if not isinstance(model, GramModel):
            return True
        return model.half_square(move[model.chosen]) > tolerance * self.point.loss

    def _review(self, model: GramModel | ColumnModel, is_stale: bool) -> None:
        if isinstance(model, GramModel):
            self._needs_double |= model.fell_back
        else:
            self._descent_is_slow |= model.sweeps_left <= 0
        if is_stale or not isinstance(model, GramModel):
            self._model = None

    def _model_of(self, wanted: Array, penalty: Penalty) -> GramModel | ColumnModel:
        model, theta, rows = self._model, self.point.theta, self.loss.rows
        if isinstance(model, GramModel) and np.isin(wanted, model.chosen, kind="table").all():
            return model
        curvature, size, self._anchor = Curvature(self.loss, theta), len(wanted), theta
        is_large = not rows.is_small
        sweeps = self._sweeps_per_gram(wanted) if is_large or size > _SMALL_GRAM else 0
        if size > _MAX_GRAM or (sweeps > 20 and not self._descent_is_slow):
            from logitkit.solvers.column_model import ColumnModel

            self._model = ColumnModel(curvature, wanted, min(sweeps, _MAX_SWEEPS))
            return self._model
        if rows.n_rows > 20 * size:  # the Gram is dear, so it should last
            wanted = _working_set(self.point, penalty, spare=size + _FEW)[0]
        self._model = GramModel(curvature, wanted, is_large, self._needs_double)
        return self._model

    def _sweeps_per_gram(self, wanted: Array) -> int:
        """How many sweeps over these columns cost as much as forming and factoring their Gram."""
        rows, size = self.loss.rows, len(wanted)
        if isinstance(rows.X, np.ndarray):
            sweeps = size / 30 + size**2 / (12 * rows.n_rows)
            return int(sweeps) * (sweeps > 150 or size > _MAX_GRAM)
        entries = float(self._entries[wanted % rows.n_columns].sum()) + 1
        return int(5 + entries / rows.n_rows / 3 + size**3 / (50 * entries))

    @cached_property
    def _entries(self) -> Array:
        return self.loss.rows.entries_by_column()

    @cached_property
    def _extents(self) -> Array:
        return np.tile(self.loss.rows.moments()[2], self.loss.rows.n_scores)

    def _shift_from_anchor(self, target: Array) -> float:
        step = target - self._anchor
        if self.loss.rows.in_place:  # where a pass is dear, go by each column's largest value
            guess = float(np.linalg.norm(step * self._extents))
            if guess < _FAR or self._anchor is not self.point.theta:
                return guess
        return self.loss.largest_shift(self._anchor, step, _FAR)

    def _search(self, target: Array, penalty: Penalty) -> Point | None:
        """The target if it lowers the objective, else a point on the way there."""
        theta, value, gradient, _ = self.point
        step, length = target - theta, 1.0
        slope = min(float(gradient.dot(step)) + penalty.change(theta, target), 0.0)
        while length > 1e-18 and step.any():
            trial = self.loss.evaluate(target if length == 1 else theta + length * step)
            rise = trial.loss - value + penalty.change(theta, trial.theta)
            if rise <= 1e-4 * length * slope + 1e-13 * value:
                return trial
            best = -0.5 * slope * length / (rise - slope * length)
            length *= min(max(best, 0.1), 0.5) if math.isfinite(rise) else 0.01
        return None


def _working_set(point: Point, penalty: Penalty, spare: int = 0) -> tuple[Array, bool]:
    """The coefficients to model, and whether they include all that could improve."""
    theta, movable = point.theta, penalty.lower < penalty.upper
    held = (theta == 0) & (penalty.lasso > 0)
    pull = penalty.pull(theta, point.gradient)
    wanted = ~held & movable
    most = max(int(np.count_nonzero(wanted)), _FEW)
    count = min(int(np.count_nonzero(pull > _NEARLY_IN)), most) + spare
    if len(theta) <= _FEW or count >= np.count_nonzero(held):
        return np.flatnonzero(movable), True
    if count:
        wanted[np.argpartition(pull, -count)[-count:]] = True
    return np.flatnonzero(wanted & movable), int(np.count_nonzero(pull > 1)) <= count
