"""Minimises again near a known point, while some linear functions of theta keep their values.

It starts with that point's Hessian and corrects it by BFGS, so most steps cost one cheap pass.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.loss import Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.line_search import backtrack, extend, without_rounding
from logitkit.solvers.loop import Differentiable
from logitkit.typedefs import Array

_MAX_STEPS = 300
# The Hessian is renewed if two steps divide the decrement by less than this.
_SLOW_GAIN = 10.0
_DAMPING, _GROWTH = 1e-13, [100.0**power for power in range(9)]
_TAIL_STEPS, _TAIL_END = 12, 1e-60
# A stand-in for the Hessian is corrected by the last step, if that changed the loss this little.
_NEAR_LOSS = 0.1


class Minimum(NamedTuple):
    theta: Array
    loss: float
    slopes: Array  # of the loss, in the values of the functions
    tangents: Array  # a column for each function: how theta moves with its value


class Origin(NamedTuple):
    """Where refits set out from."""

    objective: Differentiable
    point: Point  # with its Hessian
    inverse: Array
    pinned: Array | None
    renew: bool  # whether to take the Hessian at every step
    # Whether a step from a theta moves no score far. A small decrement means nothing without.
    is_short: Callable[[Array, Array], bool] | None = None

    @classmethod
    def at(
        cls, objective: Differentiable, point: Point, pinned: Array | None, renew: bool
    ) -> Origin:
        return cls(objective, point, _inverse(point.hessian, pinned), pinned, renew)


class Refit:
    def __init__(self, origin: Origin, functions: Array) -> None:
        """`functions` has a row for each; they must be independent."""
        self._origin, self._functions = origin, functions
        self._point, self._inverse = origin.point, origin.inverse
        self._is_newton = origin.renew and origin.objective.is_convex
        self.steps = 0

    def predicted_at_zero(self) -> Array:
        """Where the quadratic model has its minimum, if the functions are 0."""
        theta, _, _, tangents = self._model()[0]
        for _ in range(2):  # the second time, for what rounding has left
            theta = theta - tangents @ (self._functions @ theta)
        return theta

    def move_to(self, theta: Array) -> float:
        """The functions then keep the values that they have there. Returns the loss."""
        self._update(self._origin.objective.evaluate(theta, self._origin.renew))
        return self._point.loss

    def minimise(self, enough: Callable[[float], float]) -> Minimum | None:
        """Stops at a decrement of `enough(loss)`. None if it cannot get there."""
        older = old = math.inf
        for _ in range(_MAX_STEPS):
            if not math.isfinite(self._point.loss):
                break
            model, step, decrement = self._model()
            if abs(decrement) < (aim := enough(model.loss)):
                if not self._finds_more(step, decrement, aim):
                    return model
            elif not self._advance(step, decrement, _SLOW_GAIN * decrement > older):
                break
            older, old = old, decrement
        return None

    def _advance(self, step: Array, decrement: float, is_slow: bool) -> bool:
        """False if there is no way down."""
        objective, point = self._origin.objective, self._point
        renew = self._origin.renew or is_slow
        reached = backtrack(objective, point, step, -decrement, renew) if decrement > 0 else None
        if reached is None and point.hessian is not None:
            return False
        if reached is not None and decrement < 1:
            reached = extend(objective, reached, step, -decrement)
        if reached is None or (renew and reached.hessian is None):
            reached = objective.evaluate((reached or point).theta, hessian=True)
        self._update(reached)
        self.steps += 1
        return True

    def _finds_more(self, step: Array, decrement: float, aim: float) -> bool:
        """Goes out along the tail of rows that still move, and comes back if that gains nothing.

        A row with a huge value hides the slope of the others until it is far out on its tail.
        """
        is_short, settled = self._origin.is_short, (self._point, self._inverse)
        for _ in range(_TAIL_STEPS):
            if is_short is None or decrement < _TAIL_END or is_short(self._point.theta, step):
                break
            step = without_rounding(step, self._point.theta)
            if not self._advance(step, -float(self._point.gradient.dot(step)), is_slow=True):
                break
            model, step, decrement = self._model()
            if model.loss < settled[0].loss - 10 * aim:
                return True
        self._point, self._inverse = settled
        return False

    @cached_property
    def _stiffening(self) -> Array:
        """Curvature in the functions changes no step, and keeps a flat one from costing digits."""
        functions = self._functions.copy()
        if self._origin.pinned is not None:
            functions[:, self._origin.pinned] = 0.0
        spreads = functions**2 @ (1 / (self._origin.point.hessian.diagonal() + 1e-290))
        return np.asarray((functions.T / spreads) @ functions)

    def _model(self) -> tuple[Minimum, Array, float]:
        """The quadratic model's minimum, the step to it, and its decrement."""
        point, functions = self._point, self._functions
        along = self._inverse.dot(functions.T)
        among = functions.dot(along)
        tangents = along.dot(_inverse(among, None)) if len(among) > 1 else along / among.ravel()
        slopes = point.gradient.dot(tangents)
        free = point.gradient - slopes.dot(functions)
        step = -self._inverse.dot(free)
        step -= tangents.dot(functions.dot(step))  # what rounding has left
        decrement = -float(free.dot(step))
        model = Minimum(point.theta + step, point.loss - decrement / 2, slopes, tangents)
        return model, step, decrement

    def _update(self, point: Point) -> None:
        last, self._point = self._point, point
        if not math.isfinite(point.loss):
            return
        if point.hessian is not None:
            hessian = point.hessian + self._stiffening if self._is_newton else point.hessian
            is_known = point.inverse is not None
            self._inverse = point.inverse if is_known else _inverse(hessian, self._origin.pinned)
            if self._origin.objective.is_convex or abs(point.loss - last.loss) > _NEAR_LOSS:
                return
        step, change = point.theta - last.theta, point.gradient - last.gradient
        turned, curvature = self._inverse.dot(change), float(step.dot(change))
        if curvature > 0:  # BFGS, as a product of rank two
            other = ((1 + change.dot(turned) / curvature) / 2 * step - turned) / curvature
            pair = np.array([step, other])
            self._inverse = self._inverse + pair.T.dot(pair[::-1])


def _inverse(hessian: Array, pinned: Array | None) -> Array:
    """Where rows run off to their limits the curvature vanishes, and a trace of damping stays."""
    diagonal = hessian.diagonal()
    floor = np.where(diagonal > 1e-200, _DAMPING * diagonal, _DAMPING)
    for growth in _GROWTH:
        if (factor := Cholesky(hessian + np.diag(growth * floor))).exists:
            break
    inverse = factor.inverse()
    if pinned is not None:
        inverse[pinned, pinned] = 0.0
    return inverse
