"""Newton's method, with the exact Hessian at every step."""

import math
from collections.abc import Iterator

import numpy as np

from logitkit.loss import Point
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.line_search import backtrack, extend, without_rounding
from logitkit.solvers.loop import PROMISED_ERROR, TRUSTED_SHIFT, Smooth, State, Status
from logitkit.typedefs import Array

# The last step is nearly free, so Newton's method aims well inside the promise.
_AIM = PROMISED_ERROR / 50
_NEAR = 1e-4
_DRIFT_SHIFT = 0.5
_MAX_R_SQUARED = 0.5
_DAMPING = 1e-9


def newton(
    loss: Smooth, point: Point, persist: bool = False, n_if_null: float = 0
) -> Iterator[State]:
    """Stops at the first sign of aliasing or separation, unless told to `persist`.

    `point` is the start, with its Hessian. If it is the null model, `n_if_null` is the
    number of observations.
    """
    if not math.isfinite(point.loss):
        yield State(point.theta, point.loss, Status.NOT_FINITE)
    while True:
        factor = Cholesky(point.hessian)
        usable = factor.is_reliable() if persist else factor.exists
        if not (usable or persist):
            yield State(point.theta, point.loss, Status.ILL_CONDITIONED)
        step = -(factor if usable else _damped(point.hessian)).solve(point.gradient)
        decrement = -float(point.gradient.dot(step))
        if decrement < _NEAR:
            if not factor.is_reliable():
                yield State(point.theta, point.loss, Status.ILL_CONDITIONED)
            shift = loss.largest_shift(point.theta, step, TRUSTED_SHIFT)
            # A full step multiplies the error, the decrement's root, by at most about shift / 2.
            if shift < TRUSTED_SHIFT and decrement * (shift / 2) ** 2 < _AIM**2:
                yield State(point.theta + step, point.loss - decrement / 2, Status.CONVERGED)
            if shift > _DRIFT_SHIFT and not persist:
                yield State(point.theta, point.loss, Status.DRIFTING)
            if shift > _DRIFT_SHIFT:
                step = without_rounding(step, point.theta)
                decrement = -float(point.gradient.dot(step))
        yield State(point.theta, point.loss)

        if n_if_null:
            # From the null model the step is least squares, with R² = decrement / n, and falls
            # short. Stretched like this it is the linear discriminant, which saves a step.
            stretch = 1 / (1 - min(decrement / n_if_null, _MAX_R_SQUARED))
            step, decrement, n_if_null = step * stretch, decrement * stretch, 0
        reached = backtrack(loss, point, step, -decrement, hessian=True)
        if reached is None:
            yield State(point.theta, point.loss, Status.STALLED)
            return
        point = extend(loss, reached, step, -decrement) if persist else reached
        if point.hessian is None:
            point = loss.evaluate(point.theta, hessian=True)


def newton_decrement(loss: Smooth, theta: Array) -> float:
    """The squared distance to the optimum in standard errors; infinite if it cannot be told."""
    point = loss.evaluate(theta, hessian=True)
    factor = Cholesky(point.hessian)
    if not factor.is_reliable():
        return math.inf
    step = factor.solve(point.gradient)
    trusted = loss.largest_shift(theta, -step, TRUSTED_SHIFT) < TRUSTED_SHIFT
    return float(point.gradient.dot(step)) if trusted else math.inf


def _damped(hessian: Array) -> Cholesky:
    diagonal = hessian.diagonal()
    return Cholesky(hessian + np.diag(_DAMPING * np.where(diagonal > 1e-200, diagonal, 1.0)))
