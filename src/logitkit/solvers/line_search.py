"""Choosing how far to go along a descent direction."""

import math

import numpy as np

from logitkit.loss import Point
from logitkit.solvers.loop import Differentiable
from logitkit.typedefs import Array

_SUFFICIENT_DECREASE = 1e-4
_ROUNDING = 1e-9
_MAX_TRIALS = 60
_SETTLED = 1e-10

# On the exponential tail of a well-predicted row, a full Newton step leaves 1/e of the slope.
_TAIL_SLOPE = 0.3


def backtrack(
    loss: Differentiable,
    point: Point,
    direction: Array,
    slope: float,
    hessian: bool,
    trials: int = _MAX_TRIALS,
) -> Point | None:
    """The full step if it lowers the loss, else a shorter one; None if none is found."""
    length, least_share = 1.0, 1e-12 if loss.is_convex else 0.25
    for attempt in range(trials):
        trial = loss.evaluate(point.theta + length * direction, hessian and attempt == 0)
        rise = trial.loss - point.loss
        if rise <= _SUFFICIENT_DECREASE * length * slope:
            return trial
        new_slope = float(trial.gradient.dot(direction))
        # Near the optimum the change in loss is all rounding, but slopes are still exact.
        if new_slope <= -0.5 * slope and rise <= _ROUNDING * point.loss + 1e-6:
            return trial
        # Where the two tangents meet: the minimum itself, if the loss has a sharp bend.
        meeting = (
            (length * new_slope - rise) / (new_slope - slope) if new_slope > 0 > slope else math.inf
        )
        if math.isfinite(meeting):
            length = min(max(meeting, least_share * length), 0.5 * length)
        else:
            length *= 0.5 if math.isfinite(rise) else least_share
    return None


def extend(loss: Differentiable, point: Point, direction: Array, slope: float) -> Point:
    """Go on from `point`, in doubling strides, if the loss still falls steeply there."""
    if point.gradient.dot(direction) > _TAIL_SLOPE * slope:
        return point
    for doubling in range(6):
        trial = loss.evaluate(point.theta + 2.0**doubling * direction)
        if not trial.gradient.dot(direction) < 0:
            break
        point = trial
    return point


def without_rounding(step: Array, theta: Array) -> Array:
    """Rounding in the settled coefficients would hide the slope of the others."""
    return np.where(np.abs(step) < _SETTLED * np.abs(theta), 0.0, step)
