"""Fits of a model's rows in which some coefficients are held, each started from the full fit."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit import progress
from logitkit.data.threads import map_in_order
from logitkit.errors import ConvergenceError
from logitkit.fitting.record import with_reference
from logitkit.inference.covariance import information_root, to_raw
from logitkit.inference.training import Fitted
from logitkit.loss import Loss
from logitkit.solvers.loop import TRUSTED_SHIFT
from logitkit.solvers.refit import Minimum, Origin, Refit
from logitkit.typedefs import Array

# A decrement this small leaves an error of about 1e-7 in a chi-squared statistic.
SETTLED = 2e-7
# Up to this many multiplications, a Hessian costs less than the steps that it saves.
_CHEAP_HESSIAN = 400_000
_TOUCHY_SHIFT = 5.0
_SLACK = 10.0  # by which a start may be worse than the null model


class Space(NamedTuple):
    origin: Origin
    loss: Loss
    raw: Array  # a row for each flat raw coefficient, as a function of theta


class Refits:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, loss, point = fitted, fitted.optimum.loss, fitted.point
        self._is_tiny = loss.rows.cells * len(point.theta) * loss.rows.n_scores < _CHEAP_HESSIAN
        origin = Origin.at(fitted.objective, point, loss.pinned, renew=fitted.fit.firth)
        if not fitted.fit.firth and (self._is_tiny or _is_touchy(loss, origin)):
            origin = _careful(loss, origin)
        # Holding a finite coefficient stops no row from reaching its limit, so these stay there.
        self.near = Space(origin, loss, _raw_functions(loss, len(point.theta)))
        step = -origin.inverse.dot(point.gradient)
        self.theta, self.least = point.theta + step, point.loss + point.gradient.dot(step) / 2
        self._null_loss = self.least + (fitted.fit.null_deviance - fitted.fit.deviance) / 2

    @cached_property
    def far(self) -> Space:
        """For holding an infinite coefficient: all rows count. Its origin is the null model."""
        loss, theta = self.fitted.without_limits(self.fitted.problem.null.theta)
        origin = Origin.at(loss, loss.evaluate(theta, hessian=True), loss.pinned, renew=True)
        return Space(_careful(loss, origin), loss, _raw_functions(loss, len(theta)))

    @cached_property
    def way_out(self) -> tuple[Array, Array]:
        """The finite part of a separated fit and its direction, as thetas of `far`."""
        fitted, limit, near = self.fitted, self.fitted.fit.limit, self.near.loss
        assert limit is not None
        direction = near.centred_from_raw(with_reference(limit.direction))
        finite = near.centred(self.theta)
        return fitted.without_limits(finite)[1], fitted.without_limits(direction)[1]

    def ratio(self, combinations: Array) -> float:
        """The likelihood-ratio statistic for combinations @ coef.ravel() = 0."""
        if not len(combinations):
            return 0.0
        limit = self.fitted.fit.limit
        is_finite = limit is None or not (combinations @ limit.direction.ravel()).any()
        space = self.near if is_finite else self.far
        functions = combinations @ space.raw
        if len(functions) > 1 and space.loss.basis is not None:
            functions = np.linalg.qr(functions.T)[0].T
        refit = Refit(space.origin, functions)
        found = None
        # The quadratic model can be far out for a strong term; the null model never is.
        if refit.move_to(refit.predicted_at_zero()) < self._null_loss + _SLACK:
            found = refit.minimise(lambda _: SETTLED / 10)
        if found is None:
            holds_intercept = combinations[:, :: self.fitted.fit.coef.shape[-1]].any()
            is_held = holds_intercept and space.loss.rows.intercept
            null = self._theta_of(space, self.fitted.problem.null.theta * (not is_held))
            null -= np.linalg.lstsq(space.loss.unpinned(functions.copy()), functions @ null)[0]
            refit = Refit(space.origin, functions)
            refit.move_to(null)
            found = reached(refit.minimise(lambda _: SETTLED / 10))
        # Long steps along flat directions can leave the functions a little off zero.
        loss = found.loss - float(found.slopes @ (functions @ found.theta))
        return max(2 * (loss - self.least), 0.0)

    def each[Item, Result](
        self, stage: str, function: Callable[[Item], Result], items: list[Item]
    ) -> list[Result]:
        """Refits are independent, so threads can share them out if they are not tiny."""
        results: list[Result] = []
        is_serial = self._is_tiny or (rows := self.near.loss.rows).is_parted or rows.on_device
        for result in (map if is_serial else map_in_order)(function, items):
            results.append(result)
            progress.report(stage, len(results), len(items))
        return results

    def _theta_of(self, space: Space, centred: Array) -> Array:
        """Near enough for a start: pinned places keep their values."""
        loss, theta = space.loss, space.origin.point.theta
        if loss.basis is not None:
            centred = np.linalg.lstsq(loss.basis, centred.T)[0].T
        return np.asarray(theta + loss.unpinned(loss.coded(centred) - theta))


def reached(minimum: Minimum | None) -> Minimum:
    if minimum is None:
        raise ConvergenceError(
            "A refit with a coefficient held did not converge. The data are close to separated, "
            "or hold extreme values; Wald intervals and tests need no refit."
        )
    return minimum


def _is_touchy(loss: Loss, origin: Origin) -> bool:
    """Whether one standard error moves some score so far that the Hessian cannot be carried."""
    spreads = np.linalg.norm(loss.centred(information_root(loss, origin.point.hessian)), axis=0)
    return bool((spreads * loss.rows.moments()[2]).max() > _TOUCHY_SHIFT)


def _careful(loss: Loss, origin: Origin) -> Origin:
    """Newton's method, which believes a decrement only as the main fit does."""
    largest = loss.rows.moments()[2]

    def is_short(theta: Array, step: Array) -> bool:
        if np.abs(loss.centred(step)).dot(largest).sum() < TRUSTED_SHIFT:
            return True
        return loss.largest_shift(theta, step, TRUSTED_SHIFT) < TRUSTED_SHIFT

    return origin._replace(renew=True, is_short=is_short)


def _raw_functions(loss: Loss, size: int) -> Array:
    return to_raw(loss, np.eye(size)).T
