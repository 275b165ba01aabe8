"""Newton's method for ridge problems whose Hessian is too large to form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

from logitkit.hessian.curvature import Curvature
from logitkit.hessian.stand_ins import Diagonal, kronecker
from logitkit.loss import Loss
from logitkit.solvers.conjugate_gradients import conjugate_gradients
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.loop import State, Status
from logitkit.typedefs import Array

_MAX_INNER_STEPS = 1000
_LOOSEST = 0.03
_NEAR_SHIFT = 0.5


def newton_cg(
    loss: Loss, start: Array, enough: Callable[[float], float], with_gram: bool
) -> Iterator[State]:
    """Stops when the ridge proves that the decrement is below `enough(loss)`.

    Each step is solved by conjugate gradients, preconditioned by the Hessian's diagonal or,
    `with_gram`, by one Gram of all columns.
    """
    point, anchor = loss.evaluate(start), math.inf
    if not math.isfinite(point.loss):
        yield State(start, point.loss, Status.NOT_FINITE)
    tightness = _LOOSEST
    while True:
        curvature, aim = Curvature(loss, point.theta), enough(point.loss)
        if point.loss < STALE[0] * anchor:
            diagonal, anchor = Diagonal(curvature), point.loss
            precondition = diagonal.solve
            if with_gram and (blocks := kronecker(curvature)).is_reliable():
                precondition = blocks.solve
        first = left = diagonal.most_decrement(point.gradient)
        if first < aim:
            yield State(point.theta, point.loss, Status.CONVERGED)
        yield State(point.theta, point.loss)

        iterates = conjugate_gradients(curvature.times, precondition, -point.gradient)
        for inner in itertools.islice(iterates, _MAX_INNER_STEPS):
            # Newton's own error is about this share of the step, so more would be wasted.
            if inner.reduction < min(tightness, STALE[1] * inner.decrement / point.loss):
                break
            if (
                inner.reduction * first < 2 * aim
                and diagonal.most_decrement(inner.residual) < aim / 2
            ):
                break
        step, decrement = inner.solution, inner.decrement
        if decrement < 1e4 * aim and (left := diagonal.most_decrement(inner.residual)) < aim:
            shift = loss.largest_shift(point.theta, step, _NEAR_SHIFT)
            if (
                shift < _NEAR_SHIFT
                and math.sqrt(left) + shift * math.sqrt(decrement) / 2 < aim**0.5
            ):
                yield State(point.theta + step, point.loss - decrement / 2, Status.CONVERGED)
        reached = backtrack(loss, point, step, -decrement, hessian=False)
        if reached is None or not decrement > 0:
            yield State(point.theta, point.loss, Status.STALLED)
            return
        point = extend(loss, reached, step, -decrement)


STALE = [0.5, 1.0]
