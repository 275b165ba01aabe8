"""Minimises again near a known point, while some linear functions of theta keep their values.

It starts with that point's Hessian and corrects it by BFGS, so most steps cost one cheap pass.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.loss import Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.loop import Differentiable
from logitkit.typedefs import Array

_MAX_STEPS = 300
# The Hessian is renewed if two steps divide the decrement by less than this.
_SLOW_GAIN = 10.0
_DAMPING = 1e-13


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

    @classmethod
    def at(
        cls, objective: Differentiable, point: Point, pinned: Array | None, renew: bool
    ) -> Origin:
        return cls(objective, point, _inverse(point.hessian, point.hessian, pinned), pinned, renew)


class Refit:
    def __init__(self, origin: Origin, functions: Array) -> None:
        """`functions` has a row for each; they must be independent."""
        self._origin, self._functions = origin, functions
        self._point, self._inverse = origin.point, origin.inverse
        self.steps = 0
        self._is_newton = origin.renew and origin.objective.is_convex

    def predicted(self, values: Array) -> Array:
        """Where the quadratic model has its minimum, given the functions' values."""
        model = self._model()[0]
        theta: Array = model.theta + model.tangents @ (values - self._functions @ model.theta)
        return theta

    def move_to(self, theta: Array) -> float:
        """The functions then keep the values that they have there. Returns the loss."""
        self._update(self._origin.objective.evaluate(theta, self._origin.renew))
        return self._point.loss

    def minimise(self, enough: Callable[[float], float]) -> Minimum | None:
        """Stops at a decrement of `enough(loss)`. None if it cannot get there."""
        objective, renew = self._origin.objective, self._origin.renew
        older = old = math.inf
        for _ in range(_MAX_STEPS):
            if not math.isfinite(self._point.loss):
                break
            point, (model, step, decrement) = self._point, self._model()
            if abs(decrement) < enough(model.loss):
                return model
            is_slow = _SLOW_GAIN * decrement > older
            older, old = old, decrement
            reached = backtrack(objective, point, step, -decrement, renew or is_slow)
            if reached is None and point.hessian is not None:
                break
            if reached is not None and decrement < 1:
                reached = extend(objective, reached, step, -decrement)
            if reached is None or (reached.hessian is None and (renew or is_slow)):
                reached = objective.evaluate((reached or point).theta, hessian=True)
            self._update(reached)
            self.steps += 1
        return None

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
        if len(among) > 1:
            tangents = along.dot(_inverse(among, among, None))
        else:
            tangents = along / among.ravel()
        slopes = point.gradient.dot(tangents)
        free = point.gradient - slopes.dot(functions)
        step = -self._inverse.dot(free)
        step -= tangents.dot(functions.dot(step))  # what rounding has left
        decrement = -float(free.dot(step))
        model = Minimum(point.theta + step, point.loss - decrement / 2, slopes, tangents)
        return model, step, decrement

    def _update(self, point: Point) -> None:
        origin, last, self._point = self._origin, self._point, point
        if not math.isfinite(point.loss):
            return
        if point.hessian is not None:
            hessian = point.hessian + self._stiffening if self._is_newton else point.hessian
            self._inverse = _inverse(hessian, origin.point.hessian, origin.pinned)
            if origin.objective.is_convex:
                return
        step, change = point.theta - last.theta, point.gradient - last.gradient
        turned, curvature = self._inverse.dot(change), float(step.dot(change))
        is_far = point.hessian is not None and abs(point.loss - last.loss) > 0.1
        if curvature > 0 and not is_far:  # BFGS, as a product of rank two
            other = ((1 + change.dot(turned) / curvature) / 2 * step - turned) / curvature
            pair = np.array([step, other])
            self._inverse = self._inverse + pair.T.dot(pair[::-1])


def _inverse(hessian: Array, usual: Array, pinned: Array | None) -> Array:
    """Where rows run off to their limits the curvature vanishes, and a trace of damping stays."""
    floor = _DAMPING * np.maximum(hessian.diagonal(), usual.diagonal()) + 1e-290
    for growth in 100.0 ** np.arange(9):
        if (factor := Cholesky(hessian + np.diag(growth * floor))).exists:
            break
    inverse = factor.inverse()
    if pinned is not None:
        inverse[pinned, pinned] = 0.0
    return inverse
