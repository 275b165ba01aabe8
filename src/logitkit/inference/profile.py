"""Profile likelihood intervals, and the tests that agree with them.

The profile P(t) is the least loss with one coefficient held at t. A limit is where its signed
root, r = √(2 (P - least)), reaches the normal quantile; r is nearly a straight line in t.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.inference.refits import SETTLED, Refits, reached
from logitkit.inference.training import Fitted
from logitkit.inference.wald import quantile
from logitkit.solvers.refit import Origin, Refit
from logitkit.typedefs import Array

_MAX_POINTS, _MAX_LOST = 200, 20
# Newton's last step from this far off leaves an error of about its square.
_NEAR = 1.5e-3
_FLAT = 1e-5  # an r below this is rounding
_ASTRAY = 200.0  # a loss this far above the least is no start
_NARROW = 1e-8  # of the first stride
# A fresh Hessian foresees the gain of the last step, so that step may be this much longer.
_FRESH = 25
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
        search = _Search(origin, side * function, top, refits.least, target)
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
    search = _Search(space.origin, outward, finite + 2 * direction, refits.least, target)
    limit = search.limit(finite + share * direction, -outward.dot(direction) / 10, 2.0)
    return float(function.dot(limit))


class _Search(NamedTuple):
    """For the point of a profile at which r reaches `target`, as `function` rises."""

    origin: Origin
    function: Array
    inside: Array  # a point of the profile that is short of the target
    least: float
    target: float

    def limit(self, theta: Array, longest: float, growth: float) -> Array:
        """No move is longer than `longest`, which grows each time that it holds one back."""
        refit, target, within = Refit(self.origin, self.function[None]), self.target, self.inside
        inside, outside, last = float(self.function.dot(within)), math.inf, math.inf
        if not refit.move_to(theta) < self.least + _ASTRAY:
            share = self._share_of_stride(theta)
            theta, longest = within + share * (theta - within), share * longest
            (refit := Refit(self.origin, self.function[None])).move_to(theta)
        narrow, n_lost = _NARROW * longest, 0
        for _ in range(_MAX_POINTS):
            found = refit.minimise(self._enough)
            if found is None and n_lost < _MAX_LOST:  # the stride has gone far astray
                refit, theta = Refit(self.origin, self.function[None]), (3 * within + theta) / 4
                refit.move_to(theta)
                n_lost += 1
                continue
            theta, loss, slopes, tangents = reached(found)
            value, r = float(self.function.dot(theta)), self._root(loss)
            move = self._newton_move(r, float(slopes[0]))
            if abs(r - target) < _NEAR * min(target, 1.0) and math.isfinite(move):
                return np.asarray(theta + move * tangents[:, 0])
            if r < target:
                inside, within = value, theta
            else:
                outside = value
            if outside - inside < narrow:  # at a wall, such as a row with a huge value makes
                return within
            if move > longest:
                move, longest = longest, growth * longest
            # Halving the bracket takes over where Newton's moves leave it, or do not shrink.
            if not inside < value + move < outside or (outside < math.inf and abs(move) > last / 2):
                move = (inside + min(outside, value + longest)) / 2 - value
            theta, last = theta + move * tangents[:, 0], abs(move) if outside < math.inf else last
            refit.move_to(theta)
        return reached(None).theta

    def _newton_move(self, r: float, slope: float) -> float:
        """For r or, on the exponential tail of a separated row, for ln r. Endless if P is flat."""
        target = self.target
        if not (slope > 0 and r > _FLAT):
            return math.inf if r < target else -math.inf
        return (target - r if 2 * r > target else r * math.log(target / r)) * r / slope

    def _share_of_stride(self, theta: Array) -> float:
        """Where the rows are all far out, a standard error can be many powers of ten too long."""
        low, high = 1e-150, 1.0
        while high > 2 * low:
            share = math.sqrt(low * high)
            loss = self.origin.objective.evaluate(self.inside + share * (theta - self.inside)).loss
            low, high = (share, high) if loss < self.least + _ASTRAY else (low, share)
        return low

    def _root(self, loss: float) -> float:
        return math.sqrt(2 * max(loss - self.least, 0.0))

    def _enough(self, loss: float) -> float:
        """There is no use in finding the profile exactly where it is not yet at the target."""
        gap = abs(self._root(loss) - self.target)
        settled = SETTLED * (_FRESH if self.origin.renew else 1)
        return settled if gap < _NEAR else min(gap / 2, 0.02)
