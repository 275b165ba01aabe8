"""Likelihood-ratio tests: of each term, and of one model within another."""

import numpy as np
from scipy.linalg import null_space

from logitkit.data.rows import Batch
from logitkit.fitting.aliasing import raw_directions
from logitkit.inference.hypotheses import ChiSquared, of_columns
from logitkit.inference.refits import Refits
from logitkit.inference.training import Fitted
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.typedefs import Array


def without(fitted: Fitted, column_sets: list[list[int]]) -> list[ChiSquared]:
    """The test of each set of columns against the whole model."""
    refits = Refits(fitted)

    def test(columns: list[int]) -> ChiSquared:
        combinations = of_columns(fitted.fit, columns, _testable(fitted, columns))
        return ChiSquared.of(refits.ratio(combinations), len(combinations))

    return refits.each("Testing terms", test, column_sets)


def _testable(fitted: Fitted, columns: list[int]) -> Array:
    """The combinations of these columns' coefficients for which no aliased column can stand in."""
    loss, _, rank, _ = fitted.optimum
    if rank is None or not fitted.fit.aliases:
        return np.eye(len(columns))
    lengths = np.where(rank.lengths > 0, rank.lengths, 1.0)[columns]
    idle = raw_directions(loss, rank.null_space().T)[:, columns] * lengths
    idle = idle[idle.any(axis=1)]
    is_involved = idle.any(axis=0)
    if not is_involved.any():
        return np.eye(len(columns))
    idle = idle[:, is_involved] / np.linalg.norm(idle, axis=1, keepdims=True)
    mixed = null_space(idle, 1e-9).T * lengths[is_involved] @ np.eye(len(columns))[is_involved]
    return np.vstack([np.eye(len(columns))[~is_involved], mixed])


def lies_within(small: Fitted, big: Fitted) -> bool:
    """Whether `big` can give all the scores that `small` can: its fitted ones, and random ones."""
    inner, inner_gram, inner_rows = _columns_of(small)
    outer, outer_gram, outer_rows = _columns_of(big)
    draw = np.random.default_rng(0).uniform(1, 2, len(inner_gram)) / np.sqrt(inner_gram.diagonal())
    coefs = np.vstack([inner.centred(draw), small.optimum.loss.centred(small.point.theta)])
    own = np.concatenate(inner.rows.reduce(lambda batch: [batch.X.product(coefs)]), axis=1)
    wanted = np.zeros((len(coefs), outer.rows.n_rows))
    wanted[:, outer_rows] = own[:, inner_rows]
    for design, rows, sign in ((small.design, inner_rows, 1), (big.design, outer_rows, -1)):
        wanted[-1, outer_rows] += 0.0 if design.offset is None else sign * design.offset[rows]
    factor, left = Cholesky(outer_gram), wanted.copy()

    def along(batch: Batch) -> Array:
        return batch.X.transposed_product(left[:, batch.rows] * outer_rows[batch.rows])

    for _ in range(2):  # least squares, refined once
        fit = outer.centred(factor.solve(outer.solver_gradient(outer.rows.reduce(along)).T).T)
        for batch in outer.rows.batches():
            left[:, batch.rows] -= batch.X.product(fit)
    # Row by row, so that one huge value hides nothing. Fitted scores have the unit of log odds.
    units = np.append(np.abs(wanted[0]).max(), np.ones(len(wanted) - 1))[:, None]
    return bool((np.abs(left) * outer_rows <= 1e-5 * (np.abs(wanted) + units)).all())


def _columns_of(fitted: Fitted) -> tuple[Loss, Array, Array]:
    """A loss whose theta mixes the independent columns, their Gram, and the rows that count."""
    rows, rank = fitted.optimum.loss.rows, fitted.optimum.rank
    loss = Loss(rows, basis=None if rank is None else rank.basis())
    counted = np.ones(rows.n_rows, bool) if rows.weights is None else rows.weights > 0
    gram = rows.reduce(lambda batch: batch.X.gram(1.0 * counted[batch.rows], loss.basis))
    return loss, gram, counted
