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

from logitkit.errors import IN_PARTS, InputError
from logitkit.hessian.curvature import Curvature
from logitkit.loss import Loss, Point
from logitkit.penalty import Penalty
from logitkit.solvers.gram_model import GramModel
from logitkit.solvers.loop import State, Status
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.data.column_store import ColumnStore
    from logitkit.solvers.column_model import ColumnModel

_FEW, _MANY, _ROWS_PER_ENTRANT = 40, 1500, 12
_NEARLY_IN = 0.95
_SMALL_GRAM, _MAX_GRAM = 500, 4000
_MAX_SWEEPS = 300
# A model is out of date once a score has moved this far, or a step gains this share of the last.
_FAR, _SLOW = 2.0, 0.05
_REACH, _NEAR_SHARE = 4.0, 1e-4
# Shares of the lasso by which a pull may exceed it: for a copy of a column, and for any.
_TIED, _ROUNDING = 1e-4, 1e-9
_LEAST_MISFIT, _SETTLED = 0.1, 0.5


class ProximalNewton:
    """For a loss with no ridge or basis of its own, and a coefficient for each class."""

    def __init__(self, loss: Loss, start: Point, is_checked_later: bool = False) -> None:
        """`is_checked_later` if the caller sees to the coefficients that are not `modelled`."""
        self.loss, self.point, self._is_checked_later = loss, start, is_checked_later
        self._model: GramModel | ColumnModel | None = None
        self._anchor = start.theta  # where the model was made
        self._descent_is_slow = self._needs_double = False

    @property
    def modelled(self) -> Array:
        return np.empty(0, np.intp) if self._model is None else self._model.chosen

    def states(self, penalty: Penalty, tolerance: float) -> Iterator[State]:
        """From `point` until the objective is within `tolerance` of its minimum, relatively."""
        if not math.isfinite(self.point.loss):
            yield State(self.point.theta, self.point.loss, Status.NOT_FINITE)
        last_gain = math.inf
        while True:
            theta, value, _, *_ = point = self.point
            wanted, complete = _working_set(point, penalty, self.loss.rows.n_rows)
            if not len(wanted):
                yield State(theta, value, Status.CONVERGED)
            model = self._model = (
                self._model if self._covers(wanted) else self._new(wanted, penalty)
            )
            assert model is not None
            target, gain, is_final = self._propose(model, point, penalty, tolerance)
            if complete and is_final:
                reached = value - gain - penalty.change(theta, target)
                yield State(target, reached, Status.CONVERGED)
            yield State(theta, value)

            is_fresh, found = self._anchor is theta, self._search(target, penalty)
            if isinstance(model, GramModel):
                self._needs_double |= model.fell_back
                is_slow = gain > _SLOW * last_gain and not is_fresh
                if found is None or is_slow or not self._is_near(found.theta):
                    self._model = None
            else:
                is_creeping = 0.5 * last_gain < gain < _NEAR_SHARE * value
                self._descent_is_slow |= model.sweeps_left <= 0 or is_creeping
                self._model = None
            if found is not None:
                self.point, last_gain = found, gain
            elif is_fresh and self._needs_double and self._descent_is_slow:
                yield State(theta, value, Status.STALLED)
            elif is_fresh:
                self._needs_double = self._descent_is_slow = True

    def without_a_pass(
        self, point: Point, penalty: Penalty, tolerance: float
    ) -> tuple[Array, bool]:
        """Where the model at hand goes from a known gradient, and whether that is the minimum."""
        wanted, complete = _working_set(point, penalty, self.loss.rows.n_rows)
        if self._model is None or not self._covers(np.flatnonzero(point.theta)):
            return point.theta, False
        target, _, is_final = self._propose(self._model, point, penalty, tolerance)
        return target, is_final and complete and self._covers(wanted)

    def bend(self, move: Array) -> float:
        """The most loss that is left by trusting the gradient to be linear along `move`.

        Midway it is out by an eighth of the third derivative, which the largest shift bounds.
        """
        model = self._model
        if not (isinstance(model, GramModel) and self._covers(np.flatnonzero(move))):
            return math.inf
        return model.half_square(move[model.chosen]) * (self._shift(move) / 8) ** 2

    def _propose(
        self, model: GramModel | ColumnModel, point: Point, penalty: Penalty, tolerance: float
    ) -> tuple[Array, float, bool]:
        """The model's minimum, its gain, and whether that leaves little enough."""
        objective, chosen = point.loss + penalty.value(point.theta), model.chosen
        aim, own, target = tolerance * objective, penalty[chosen], point.theta.copy()
        start, gradient, enough = target[chosen], point.gradient[chosen], aim / _LEAST_MISFIT**2
        target[chosen], gain, exact = model.minimise(start, gradient, own, enough)
        if not gain < objective:
            # No step can gain that. Badly predicted rows pull hard but have no curvature to stop
            # the model, so each coefficient is kept from moving any score far.
            reach = _REACH / self._extents[chosen]
            low, high = np.maximum(own.lower, start - reach), np.minimum(own.upper, start + reach)
            near = Penalty(own.lasso, own.ridge, low, high)
            target[chosen], gain, _ = model.minimise(start, gradient, near, enough)
            return target, gain, False
        if not (exact and gain < enough):
            return target, gain, False
        # What a step leaves is its gain, times the square of the model's relative error.
        shift = self._shift(target - self._anchor)
        misfit = min(max(math.expm1(min(shift, 1.0)), _LEAST_MISFIT), 1.0)
        if not (shift < _FAR and gain * misfit**2 < aim):
            return target, gain, False
        # A row with a huge value keeps gains small until its score has moved far, by about 1 a
        # step. So the step that the true curvature would give must be well short of that.
        if shift * math.exp(shift) > _SETTLED:
            moved = shift if self._anchor is point.theta else self._shift(target - point.theta)
            if not moved * math.exp(shift) < _SETTLED:
                return target, gain, False
        return target, gain, self._is_checked_later or self._others_stay(point, target, penalty)

    def _others_stay(self, point: Point, target: Array, penalty: Penalty) -> bool:
        """Whether the step pulls no coefficient outside the model off zero.

        Among correlated columns, even a slight pull can gain far more than the step itself.
        """
        rows, model, step = self.loss.rows, self._model, target - point.theta
        outside = penalty.lower < penalty.upper
        outside[self.modelled] = False
        if not outside.any():
            return True
        # Cauchy-Schwarz may save the pass.
        if rows.has_dear_passes and isinstance(model, GramModel):
            squares = np.tile(rows.moments()[1], rows.n_scores)
            most = np.sqrt(squares * model.half_square(step[model.chosen]))
            if (np.abs(point.gradient) + most <= penalty.lasso)[outside].all():
                return True
        gradient = point.gradient + self._curvature.times(step)
        # A copy of a modelled column is left with that column's error, and has nothing to add.
        excess = np.abs(penalty.slope(target, gradient)) / penalty.lasso
        inside = excess.max(where=~outside & (penalty.lasso > 0), initial=0.0)
        return bool(excess[outside].max() <= min(2 * inside, _TIED) + _ROUNDING)

    def _covers(self, wanted: Array) -> bool:
        if self._model is None:
            return False
        covered = np.zeros(len(self._anchor), bool)
        covered[self._model.chosen] = True
        return bool(covered[wanted].all())

    def _new(self, wanted: Array, penalty: Penalty) -> GramModel | ColumnModel:
        theta, rows = self.point.theta, self.loss.rows
        curvature, size, self._anchor = Curvature(self.loss, theta), len(wanted), theta
        self._curvature, is_large = curvature, not rows.is_small
        has_columns = not (rows.is_parted or rows.on_device)  # descent needs them on the host
        if not has_columns and size > _MAX_GRAM:
            where = "a GPU or other device" if rows.on_device else IN_PARTS
            raise InputError(
                f"A lasso or bounds on {where} can keep up to {_MAX_GRAM:,} coefficients, but "
                f"this fit needs {size:,}. Strengthen the penalty, or use ridge (l1_ratio=0)."
            )
        may_descend = (is_large or size > _SMALL_GRAM) and has_columns
        sweeps = self._sweeps_per_gram(wanted) if may_descend else 0
        sweeps = _MAX_SWEEPS if size > _MAX_GRAM else sweeps
        if size > _MAX_GRAM or (sweeps > 20 and not self._descent_is_slow):
            from logitkit.solvers.column_model import ColumnModel

            return ColumnModel(
                curvature, self._store, wanted, min(sweeps, _MAX_SWEEPS), self._descent_is_slow
            )
        if rows.n_rows > 20 * size:  # the Gram is dear, so it should last
            wanted = _working_set(self.point, penalty, rows.n_rows, spare=size + _FEW)[0]
        return GramModel(curvature, wanted, is_large, self._needs_double)

    def _sweeps_per_gram(self, wanted: Array) -> int:
        """How many sweeps over these columns cost as much as forming and factoring their Gram."""
        rows, size = self.loss.rows, len(wanted)
        if isinstance(rows.X, np.ndarray):
            is_flat = size > 4 * rows.n_rows
            return int(size / 150 + size**2 / (100 * rows.n_rows)) * is_flat
        columns = wanted % rows.n_columns - rows.intercept
        entries = float(self._store.sizes[columns[columns >= 0]].sum()) + rows.n_rows
        return int(5 + entries / rows.n_rows / 3 + size**3 / (50 * entries))

    @cached_property
    def _store(self) -> ColumnStore:
        from logitkit.data.column_store import ColumnStore

        return ColumnStore(self.loss.rows)

    @cached_property
    def _extents(self) -> Array:
        return np.tile(self.loss.rows.moments()[2], self.loss.rows.n_scores)

    def _is_near(self, theta: Array) -> bool:
        return self._shift(theta - self._anchor) < _FAR

    def _shift(self, step: Array) -> float:
        """About how far `step` moves any score."""
        if self.loss.rows.has_dear_passes:  # go by each column's largest value
            guess = float(np.linalg.norm(step * self._extents))
            if guess < _FAR or self._anchor is not self.point.theta:
                return guess
        return self.loss.largest_shift(self._anchor, step, _FAR)

    def _search(self, target: Array, penalty: Penalty) -> Point | None:
        """The target if it lowers the objective, else a point on the way there."""
        theta, value, gradient, *_ = self.point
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


def _working_set(point: Point, penalty: Penalty, n_rows: int, spare: int = 0) -> tuple[Array, bool]:
    """The coefficients to model, and whether they include all that could improve."""
    theta, movable = point.theta, penalty.lower < penalty.upper
    held = (theta == 0) & (penalty.lasso > 0)
    pull = penalty.pull(theta, point.gradient)
    wanted = ~held & movable
    size = int(np.count_nonzero(wanted))
    most = max(size if size < _MANY else size // 3, _FEW, n_rows // _ROWS_PER_ENTRANT)
    if size > _MANY and n_rows < _ROWS_PER_ENTRANT * size:  # stay within reach of a Gram
        most = min(most, max(_MAX_GRAM - size, size // 8))
    count = min(int(np.count_nonzero(pull > _NEARLY_IN)), most) + spare
    if len(theta) <= _FEW or count >= np.count_nonzero(held):
        return np.flatnonzero(movable), True
    candidates = np.flatnonzero(pull > (0.0 if spare else _NEARLY_IN))
    if count < len(candidates):
        candidates = candidates[np.argpartition(pull[candidates], -count)[-count:]]
    wanted[candidates] = True
    return np.flatnonzero(wanted & movable), int(np.count_nonzero(pull > 1 + _ROUNDING)) <= count
