"""L-BFGS that starts from a stand-in for the Hessian, so that each step costs one cheap pass."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from logitkit.hessian.curvature import Curvature
from logitkit.hessian.stand_ins import Factor, Kronecker, sparse_hessian, tree_floor
from logitkit.loss import Loss, Point
from logitkit.matrix import is_sparse
from logitkit.matrix.cholesky import Cholesky
from logitkit.solvers.line_search import backtrack
from logitkit.solvers.loop import PROMISED_ERROR, TRUSTED_SHIFT, Smooth, State, Status
from logitkit.typedefs import Array

_MEMORY = 20
_MAX_TRIALS = 4
# The sample's Hessian is renewed when the loss falls to this share, or a score moves this far.
_STALE_LOSS, _FAR = 0.65, 3.0
_SLOW_STEPS = 4
_MAX_SLOW_RENEWALS = 3
# On the tail of separated rows, each step gains half as much as the last and moves them by ln 2.
_TAIL_GAIN, _TAIL_RATIO, _TAIL_SHIFT = 2e-3, 0.3, 0.5

# Leaves room for the rounding of a float32 Hessian, and for TRUSTED_SHIFT.
_BOUND = 0.8 * PROMISED_ERROR**2


@dataclass(frozen=True)
class Guide:
    """The loss of a sample in which no row stands for more than `inflation` rows."""

    loss: Loss
    inflation: float
    precision: Any
    # Progress is slow if a few steps divide the decrement by less than this.
    slow_gain: ClassVar[float] = 30.0

    def hessian(self, theta: Array) -> Factor:
        loss, X = self.loss, self.loss.rows.X
        if is_sparse(X) and len(X.exclusive) < len(theta) and loss.basis is None:
            return sparse_hessian(Curvature(loss, theta))
        return Cholesky(self.loss.evaluate(theta, hessian=True).hessian)

    def floor(self, hessian: Factor, anchor: Array, theta: Array) -> tuple[Factor | None, Array]:
        """A lower bound on the sample's Hessian at some point near `theta`, and that point."""
        return hessian, anchor


class ClassGuide(Guide):
    """For many classes, where even a sample's Hessian costs more than the steps that it saves."""

    slow_gain = 3.0

    def hessian(self, theta: Array) -> Factor:
        return Kronecker(Curvature(self.loss, theta), theta)

    def floor(self, hessian: Factor, anchor: Array, theta: Array) -> tuple[Factor | None, Array]:
        floor = tree_floor(Curvature(self.loss, theta))
        return floor if floor.is_reliable(self.precision) else None, theta


class _Pair(NamedTuple):
    step: Array
    change: Array  # in the gradient
    curvature: float


def quasi_newton(
    loss: Smooth, guide: Guide, start: Array, rough: float | None = None
) -> Iterator[State]:
    """Converges only with a proof, unless `rough` gives an estimated decrement to stop at.

    The proof: every row adds curvature, so the true Hessian is at least the sample's
    divided by the inflation, whatever the sample missed. The true decrement is then at
    most the inflation times the estimated one.
    """
    point = loss.evaluate(start)
    if not math.isfinite(point.loss):
        yield State(start, point.loss, Status.NOT_FINITE)
    anchor: Point | None = None  # where the guide's Hessian was taken
    slow_renewals, gain, may_drift = 0, math.inf, rough is None and guide.loss.ridge is None
    while True:
        if anchor is None:
            anchor = point
            factor, floor = guide.hessian(point.theta), None
            if not factor.is_reliable(guide.precision):
                yield State(point.theta, point.loss, Status.ILL_CONDITIONED)
            pairs: deque[_Pair] = deque(maxlen=_MEMORY)
            decrements: deque[float] = deque(maxlen=_SLOW_STEPS + 1)
        step = -factor.solve(point.gradient)
        decrement = -float(point.gradient.dot(step))
        decrements.append(decrement)
        if rough is not None and decrement < rough:
            yield State(point.theta + step, point.loss, Status.CONVERGED)
        if rough is None and guide.inflation * decrement < _BOUND:
            if floor is None:
                floor, floor_at = guide.floor(factor, anchor.theta, point.theta)
            if floor is None:
                yield State(point.theta, point.loss, Status.STALLED)
                return
            longest = step if floor is factor else -floor.solve(point.gradient)
            most, moved = -guide.inflation * float(point.gradient.dot(longest)), 0.0
            if most < _BOUND:
                moved = guide.loss.largest_shift(floor_at, point.theta - floor_at, _FAR)
            if most * (growth := math.exp(min(moved, 100.0))) < _BOUND:
                longest = guide.inflation * growth * longest
                shift = guide.loss.largest_shift(point.theta, longest, TRUSTED_SHIFT)
                status = Status.CONVERGED if shift < TRUSTED_SHIFT else Status.DRIFTING
                yield State(point.theta, point.loss, status)
            if moved > _FAR:
                anchor = None
                continue
        yield State(point.theta, point.loss)

        if pairs:
            step = -_solve_with_memory(factor, pairs, point.gradient)
        slope = float(point.gradient.dot(step))
        reached = backtrack(loss, point, step, slope, hessian=False, trials=_MAX_TRIALS)
        slow = len(decrements) > _SLOW_STEPS and decrements[0] < guide.slow_gain * decrement
        slow_renewals += slow
        if reached is None or slow_renewals > _MAX_SLOW_RENEWALS:
            yield State(point.theta, point.loss, Status.STALLED)
            return
        step, change = reached.theta - point.theta, reached.gradient - point.gradient
        if (curvature := float(step.dot(change))) > 0:
            pairs.append(_Pair(step, change, curvature))
        last_gain, gain, point = gain, point.loss - reached.loss, reached
        is_tail = may_drift and _TAIL_RATIO * last_gain < gain < min(last_gain, _TAIL_GAIN)
        if is_tail and loss.largest_shift(point.theta, step, _TAIL_SHIFT) > _TAIL_SHIFT:
            yield State(point.theta, point.loss, Status.DRIFTING)
        if slow or point.loss < _STALE_LOSS * anchor.loss:
            anchor = None


def _solve_with_memory(factor: Factor, pairs: Sequence[_Pair], gradient: Array) -> Array:
    """L-BFGS's two loops, with `factor` as the starting matrix."""
    vector: Array = gradient
    shares = []
    for pair in reversed(pairs):
        shares.append(pair.step.dot(vector) / pair.curvature)
        vector = vector - shares[-1] * pair.change
    # The starting matrix is rescaled to match the curvature that the last step met.
    last = pairs[-1]
    scale = last.curvature / float(last.change.dot(factor.solve(last.change)))
    vector = scale * factor.solve(vector)
    for pair, share in zip(pairs, reversed(shares), strict=True):
        vector += (share - pair.change.dot(vector) / pair.curvature) * pair.step
    return vector
