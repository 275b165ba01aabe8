"""Newton's method where the Hessian is too large to form: each step by conjugate gradients."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from logitkit.hessian.curvature import Curvature
from logitkit.hessian.stand_ins import Diagonal, class_blocks
from logitkit.loss import Loss
from logitkit.solvers.conjugate_gradients import conjugate_gradients
from logitkit.solvers.line_search import backtrack, extend
from logitkit.solvers.loop import NO_ROW_WRONG, State, Status
from logitkit.typedefs import Array

_MAX_INNER_STEPS, _MANY_INNER_STEPS = 1000, 40
_LOOSEST = 0.1
_STALE_LOSS = 0.5
_NEAR_SHIFT, _NEAR_DECREMENT = 0.5, 1e-3


def newton_cg(
    loss: Loss, start: Array, enough: Callable[[float], float], by_class: bool
) -> Iterator[State]:
    """Converges when the ridge proves that the decrement is below `enough(loss)`.

    The preconditioner is the Hessian's diagonal or, `by_class`, its block for each class.
    With those blocks it also runs without a ridge, and then stalls once it is near.
    """
    point, anchor = loss.evaluate(start), math.inf
    if not math.isfinite(point.loss):
        yield State(start, point.loss, Status.NOT_FINITE)
    ridge = loss.ridge if loss.basis is None else None
    is_lasting = False
    most_decrement: Callable[[Array], float] = lambda _: math.inf  # noqa: E731
    # Exact blocks would let rare columns take wild steps, so they are damped until the end.
    extents, decrement = loss.rows.moments()[2] if by_class else np.empty(0), math.inf
    while True:
        curvature, aim = Curvature(loss, point.theta), enough(point.loss)
        if by_class:
            damping = extents**2 * (min(decrement, point.loss) / loss.rows.n_rows)
            curvature.loss = replace(
                loss, ridge=damping + (0.0 if loss.ridge is None else loss.ridge)
            )
        is_stale = point.loss < _STALE_LOSS * anchor
        anchor = point.loss if is_stale else anchor
        if ridge is not None and (is_stale or not is_lasting):
            diagonal = Diagonal(curvature, ridge)
            most_decrement, is_lasting = diagonal.most_decrement, diagonal.is_lasting
        if is_stale or not by_class:
            precondition = (class_blocks(curvature) if by_class else diagonal).solve
        if (first := most_decrement(point.gradient)) < aim:
            yield State(point.theta, point.loss, Status.CONVERGED)
        yield State(point.theta, point.loss)

        iterates = conjugate_gradients(curvature.times, precondition, -point.gradient)
        for count, inner in enumerate(itertools.islice(iterates, _MAX_INNER_STEPS)):
            anchor = math.inf if count > _MANY_INNER_STEPS and by_class else anchor
            # Newton's own error is about this share of the step, so more would be wasted.
            if inner.reduction < min(_LOOSEST, 10 * inner.decrement / point.loss):
                break
            if inner.reduction * first < 2 * aim and most_decrement(inner.residual) < aim / 2:
                break
        step, decrement = inner.solution, inner.decrement
        if (
            not by_class
            and decrement < 1e4 * aim
            and (left := most_decrement(inner.residual)) < aim
        ):
            shift = loss.largest_shift(point.theta, step, _NEAR_SHIFT)
            if shift < _NEAR_SHIFT and left**0.5 + shift * decrement**0.5 / 2 < aim**0.5:
                yield State(point.theta + step, point.loss - decrement / 2, Status.CONVERGED)
        reached = backtrack(loss, point, step, -decrement, hessian=False)
        is_near = ridge is None and (decrement < _NEAR_DECREMENT or point.loss < NO_ROW_WRONG)
        if reached is None or is_near or not decrement > 0:
            yield State(point.theta, point.loss, Status.STALLED)
            return
        point = extend(loss, reached, step, -decrement)
