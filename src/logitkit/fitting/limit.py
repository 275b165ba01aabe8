"""A quasi-separated model as a finite part plus a direction, and the scores that those give."""

import math

import numpy as np

from logitkit.data.rows import Batch
from logitkit.design.response import Weighting, observations
from logitkit.devices import namespace
from logitkit.fitting.aliasing import raw_directions
from logitkit.fitting.optimum import Optimum
from logitkit.fitting.record import Limit, less_reference, with_reference
from logitkit.fitting.separation import AT_THE_LIMIT
from logitkit.loss import Loss
from logitkit.matrix import Block, is_sparse
from logitkit.typedefs import Array


def limit_of(optimum: Optimum, weighting: Weighting) -> tuple[Array, Limit]:
    """The coefficients, some of them infinite or NaN, and what predicting needs."""
    loss, separation = optimum.loss, optimum.separation
    assert separation is not None
    recession = separation.recession
    assert recession is not None
    finite = less_reference(loss.raw(optimum.solution.theta))
    free = raw_directions(loss, recession.free.reshape(-1, *finite.shape))
    free = free.reshape(len(free), -1)
    moving, coef = free.any(axis=0), finite.copy()
    coef.ravel()[moving] = math.inf * recession.cone.signs(free.T[moving], recession.inside)
    combination = recession.far_enough(loss, loss.centred(optimum.solution.theta))
    direction = (combination @ free).reshape(finite.shape)
    tolerance = _tolerance(loss, direction)
    n_rows = round(
        recession.over_separated(
            loss.rows, lambda part, at: float(observations(part, weighting)[0][at].sum())
        )
    )
    return coef, Limit(finite, direction, tolerance, n_rows, separation.classes_apart)


def limit_scores(X: Block, limit: Limit) -> Array:
    """Where the direction decides, a score is ±AT_THE_LIMIT."""
    scores = X.product(with_reference(limit.finite))
    pull, size = pull_of(X, limit.direction)
    xp = namespace(scores)
    if scores.ndim == 2:
        pull -= xp.max(pull, axis=0)
    is_decided = abs(pull) > limit.tolerance * size
    limits: Array = xp.where(is_decided, xp.copysign(AT_THE_LIMIT, pull), scores)
    return limits


def pull_of(X: Block, direction: Array) -> tuple[Array, Array]:
    """How the scores move along a direction, and the size of the terms that sum to that."""
    sizes = np.abs(np.atleast_2d(direction)).sum(axis=0)
    return X.product(with_reference(direction)), X.absolute().product(sizes)


def _tolerance(loss: Loss, direction: Array) -> float:
    """A share of a pull's size that lies between rounding and the least pull of a separated row."""
    family = loss.family

    def extremes(batch: Batch) -> tuple[float, float]:
        assert batch.offset is not None
        sides, has_stake = family.pair_sides(batch.y)
        separated = sides * family.pair_margins(batch.offset) > AT_THE_LIMIT / 2
        pull, size = pull_of(batch.X, direction)
        share = np.abs(family.pair_margins(pull)) / (size + 1e-300)
        noise = share.max(where=(batch.weighted(has_stake) > 0) & ~separated, initial=1e-16)
        return noise, share.min(where=separated, initial=1e-4)

    # Only the columns that it moves matter, and as new rows will have them: not centred.
    skip, rows = int(loss.rows.intercept), loss.rows
    moving = np.flatnonzero(np.atleast_2d(direction)[:, skip:].any(axis=0))
    if not is_sparse(rows.X) and 4 * len(moving) < rows.n_columns:
        rows, direction = rows.with_columns(moving), direction[..., [*range(skip), *moving + skip]]
    if rows.centre.any():
        rows = rows.like(centre=0 * rows.centre)
    noise, least = rows.reduce(extremes, lambda a, b: (max(a[0], b[0]), min(a[1], b[1])))
    return min(math.sqrt(noise * least), 1e-6)
