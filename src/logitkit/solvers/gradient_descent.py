"""Gradient descent: θ ← θ - learning_rate · Σ (h - y) x."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

from logitkit.arguments import check_whole, checked_call
from logitkit.errors import InputError, quoted
from logitkit.solvers.line_search import backtrack
from logitkit.solvers.loop import PROMISED_ERROR, Smooth, State, Status
from logitkit.solvers.newton import newton_decrement
from logitkit.typedefs import Array

_AIM = (PROMISED_ERROR / 10) ** 2


@dataclass(frozen=True)
class GradientDescent:
    """Fit by gradient descent: pass it to `fit` as `solver`.

    Parameters
    ----------
    learning_rate : float, optional
        With a rate, the update runs on the columns as given and all `steps` are taken.
        Without one, it runs on centred, scaled and decorrelated columns, at rates that
        must converge, and stops at the optimum.
    steps : int
        The most steps to take.
    start : array_like, optional
        The starting coefficients, intercept first. Zeros by default.

    Examples
    --------
    >>> import logitkit as lk
    >>> solver = lk.GradientDescent(learning_rate=0.1, steps=1)
    >>> model = lk.fit([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1], solver=solver)
    >>> model.history.coef.tolist()
    [[0.0, 0.0], [0.05, 0.05]]
    """

    learning_rate: float | None = None
    steps: int = 1000
    start: Any = None

    def __post_init__(self) -> None:
        rate, steps = self.learning_rate, self.steps
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < math.inf):
            raise InputError(f"The learning rate must be a positive number, not {quoted(rate)}.")
        check_whole("steps", steps, 0)


GradientDescent.__init__ = checked_call(GradientDescent.__init__)  # type: ignore[method-assign]


def descend(loss: Smooth, start: Array, learning_rate: float) -> Iterator[State]:
    """The update as it stands, for as many steps as are asked for."""
    theta = start
    while True:
        point = loss.evaluate(theta)
        yield State(theta, point.loss, _finite_or_not(point.loss))
        theta = theta - learning_rate * point.gradient


def descend_to_optimum(loss: Smooth, start: Array) -> Iterator[State]:
    """The same update, for a loss whose Hessian is at most the identity.

    A rate of 1 then always descends. Each step first tries the inverse of the curvature
    that the last one met, which is far larger where events are rare.
    """
    point, rate = loss.evaluate(start), 1.0
    # The squared gradient is below the decrement, so a Hessian is spent only once it is small.
    next_check = _AIM
    while True:
        if (size := float(point.gradient.dot(point.gradient))) <= next_check:
            decrement = newton_decrement(loss, point.theta)
            if decrement <= _AIM:
                yield State(point.theta, point.loss, Status.CONVERGED)
            next_check = size * max(0.5 * _AIM / decrement, 1e-4)
        yield State(point.theta, point.loss, _finite_or_not(point.loss))
        reached = backtrack(loss, point, -rate * point.gradient, -rate * size, False, trials=3)
        if reached is None:
            reached = loss.evaluate(point.theta - point.gradient)
        step, change = reached.theta - point.theta, reached.gradient - point.gradient
        rate = max(step.dot(change) / change.dot(change), 1.0) if change.dot(change) > 0 else 1.0
        point = reached


def _finite_or_not(loss: float) -> Status:
    return Status.RUNNING if math.isfinite(loss) else Status.NOT_FINITE
