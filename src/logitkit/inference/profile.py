"""Profile likelihood intervals, and the tests that agree with them.

The profile P(t) is the least loss with one coefficient held at t. A limit is where its signed
root, r = √(2 (P - least)), reaches the normal quantile; r is nearly a straight line in t.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.inference.refits import SETTLED, Refits, reached
from logitkit.inference.training import Fitted
from logitkit.inference.wald import quantile
from logitkit.solvers.refit import Origin, Refit
from logitkit.typedefs import Array

_MAX_POINTS = 200
# Newton's last step from this far off leaves an error of about its square.
_NEAR = 1.5e-3
_FLAT = 1e-5
_FRESH = 25  # times better does a fresh Hessian foresee the gain of the last step
# A profile point that is found roughly is still known to lie on its side from this far off.
_CLEARLY = 0.05
_BENT = 0.5  # squared standard errors


@dataclass(frozen=True, slots=True)
class Profile:
    """For each flat coefficient. The model file stores Firth's at the level of 0.95."""

    intervals: np.ndarray
    z: np.ndarray  # the signed root of the likelihood-ratio statistic for 0


def profile(fitted: Fitted, level: float) -> Profile:
    refits, coef = Refits(fitted), fitted.fit.coef.ravel()
    z, known = np.full(coef.size, math.nan), np.flatnonzero(~np.isnan(coef)).tolist()
    ratios = refits.each("Testing", lambda j: refits.ratio(np.eye(1, coef.size, j)), known)
    z[known] = np.copysign(np.sqrt(ratios), coef[known])
    return Profile(_intervals(refits, level), z)


def intervals(fitted: Fitted, level: float) -> Array:
    return _intervals(Refits(fitted), level)


def _intervals(refits: Refits, level: float) -> Array:
    fit, target = refits.fitted.fit, quantile(level)
    coef = fit.coef.ravel()
    bounds = np.full((coef.size, 2), math.nan)
    if fit.limit is not None:
        bounds[fit.limit.direction.ravel() != 0] = -math.inf, math.inf

    def limits(j: int) -> tuple[float, float]:
        if math.isfinite(coef[j]):
            return _both_limits(refits, j, target)
        only = _only_limit(refits, j, target)
        return (only, math.inf) if coef[j] > 0 else (-math.inf, only)

    if known := np.flatnonzero(~np.isnan(coef)).tolist():
        bounds[known] = refits.each("Profiling", limits, known)
    return bounds


def _both_limits(refits: Refits, j: int, target: float) -> tuple[float, float]:
    origin, function, top = refits.near.origin, refits.near.raw[j], refits.theta
    along = origin.inverse.dot(function)
    se = math.sqrt(function.dot(along))
    stride = target / se * along
    found, bend = [], 0.0 * stride
    for side in (-1.0, 1.0):
        search = _Search(origin, side * function, side * function.dot(top), refits.least, target)
        limit = search.limit(top + side * stride + bend, 2 * se, 2.0)
        off = limit - (top + side * stride)
        is_bent = off.dot(origin.point.hessian).dot(off) > _BENT
        if is_bent and not origin.objective.is_convex:
            # Firth's profile can have branches, and small steps may follow a higher one.
            other = search.limit(top + side * stride / 4, se / 2, 1.2)
            limit = max(limit, other, key=search.function.dot)
        # To second order, the profile leaves its tangent by the same amount on both sides.
        bend = bend if is_bent else off
        found.append(function.dot(limit))
    return found[0], found[1]


def _only_limit(refits: Refits, j: int, target: float) -> float:
    """Of an infinite coefficient, whose profile is flat on the other side."""
    space, (finite, direction) = refits.far, refits.way_out
    function = space.raw[j]
    outward = -np.sign(function.dot(direction)) * function
    share = 1.0  # of the direction, all of which leaves the separated rows no loss
    while share > 0 and space.loss.evaluate(finite + share * direction).loss < refits.least + 0.1:
        share -= 0.125
    inside = outward.dot(finite + 2 * direction)
    search = _Search(space.origin, outward, inside, refits.least, target)
    limit = search.limit(finite + share * direction, -outward.dot(direction) / 10, 2.0)
    return float(function.dot(limit))


class _Search(NamedTuple):
    """For the point of a profile at which r reaches `target`, as `function` rises from `inside`."""

    origin: Origin
    function: Array
    inside: float
    least: float
    target: float

    def limit(self, theta: Array, longest: float, growth: float) -> Array:
        """No move is longer than `longest`, which grows each time that it holds one back."""
        refit, target = Refit(self.origin, self.function[None]), self.target
        inside, outside = self.inside, math.inf
        for _ in range(_MAX_POINTS):
            refit.move_to(theta)
            theta, loss, slopes, tangents = reached(refit.minimise(self._enough))
            value, r, slope = float(self.function.dot(theta)), self._root(loss), float(slopes[0])
            move = math.inf if r < target else -math.inf
            if slope > 0 and r > _FLAT:
                # Newton's step for r or, on the exponential tail of a separated row, for ln r.
                move = (target - r if 2 * r > target else r * math.log(target / r)) * r / slope
            if abs(r - target) < _NEAR * min(target, 1.0) and math.isfinite(move):
                return np.asarray(theta + move * tangents[:, 0])
            if abs(r - target) > _CLEARLY:
                inside, outside = (value, outside) if r < target else (inside, value)
            if move > longest:
                move, longest = longest, growth * longest
            if not inside < value + move < outside:
                move = (inside + min(outside, value + longest)) / 2 - value
            theta = theta + move * tangents[:, 0]
        return reached(None).theta

    def _root(self, loss: float) -> float:
        return math.sqrt(2 * max(loss - self.least, 0.0))

    def _enough(self, loss: float) -> float:
        """There is no use in finding the profile exactly where it is not yet at the target."""
        gap = abs(self._root(loss) - self.target)
        settled = SETTLED * (_FRESH if self.origin.renew else 1)
        return settled if gap < _NEAR else max(min(4 * gap**2, gap / 20, 0.01), settled)
