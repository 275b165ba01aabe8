"""Robust covariances: H⁻¹ M H⁻¹, where the meat M adds up the squares of independent scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from logitkit.data.rows import Batch
from logitkit.design.limits import check_memory
from logitkit.design.response import Response
from logitkit.errors import InferenceError, counted
from logitkit.family import Multinomial
from logitkit.fitting.record import Fit
from logitkit.inference.leverage import leverage
from logitkit.loss import Loss
from logitkit.matrix.blocks import group_sums
from logitkit.typedefs import Array

Kind = Literal["HC0", "HC1", "HC3", "cluster"]


@dataclass(frozen=True, slots=True)
class Sandwich:
    """The choice of robust errors. The model file stores it."""

    kind: Kind
    cluster: str | None = None  # the column, if one was named
    n_clusters: int = 0
    has_cluster_terms: bool = False  # the model fits each cluster's own mean


def by_observation(
    fit: Fit, loss: Loss, theta: Array, root: Array, response: Response, kind: Kind | None
) -> Array:
    """A root of the covariance, from one of H⁻¹. Without a `kind`, that of a weighted survey."""
    coef, family, n = loss.centred(theta), loss.family, fit.n_used
    observations, centred_root = response.observations(), loss.centred(root)
    if kind is not None and n <= fit.rank:
        raise InferenceError(
            f"Robust errors need more rows than coefficients, but there are {counted(n, 'row')} "
            f"for {fit.rank:,}. If rows count trials, give each trial a row, with weights=."
        )

    def grams(batch: Batch) -> Array:
        repeats, sizes = (values[batch.rows] for values in observations)
        if kind == "HC3":
            scores = leverage(loss, batch, coef, centred_root, sizes).deleted
        else:
            scores = sizes * family.row_terms(batch.scores(coef), batch.y)[1]
        scores = np.where(repeats > 0, scores, 0.0)
        if np.isnan(scores).any():
            raise InferenceError(
                "HC3 does not exist here: one row alone decides a coefficient, so its hat value "
                "is 1. Use HC1, or merge that row's level with another."
            )
        if not isinstance(family, Multinomial):
            return batch.X.gram(repeats * scores**2, loss.basis)
        # Residuals sum to zero, so rrᵀ is a sum over pairs as the Hessian is, with signs turned.
        weights = repeats * family.pair_weights(scores)
        rising, falling = np.maximum(-weights, 0.0), np.maximum(weights, 0.0)
        return np.asarray(batch.X.grams(rising, loss.basis) - batch.X.grams(falling, loss.basis))

    meat = loss.rows.reduce(grams)
    meat = family.assemble(meat) if isinstance(family, Multinomial) else meat
    spent = {None: 1, "HC1": fit.rank}.get(kind, 0)
    return _between(root, meat * (n / max(n - spent, 1)))


def by_cluster(
    loss: Loss, theta: Array, root: Array, clusters: Array, name: str | None
) -> tuple[Array, Sandwich]:
    """A root of the covariance. Only the clusters that have any weight count."""
    coef, rows = loss.centred(theta), loss.rows
    distinct, codes = np.unique(clusters, return_inverse=True)
    count = int(np.count_nonzero(np.bincount(codes, rows.weights)))
    if count < 2:
        raise InferenceError("Cluster errors need at least two clusters, but all rows are in one.")
    check_memory(len(distinct) * coef.size, f"The scores of {count:,} clusters")
    sums = np.zeros((len(distinct), rows.n_scores, rows.n_columns))
    totals, squares = np.zeros(sums.shape[:2]), 0.0
    for batch in rows.batches():
        residuals = batch.weighted(loss.family.row_terms(batch.scores(coef), batch.y)[1])
        present, members = np.unique(codes[batch.rows], return_inverse=True)
        for score, residual in enumerate(np.atleast_2d(residuals)):
            sums[present, score] += group_sums(batch.X, residual, members)
            totals[present, score] += np.bincount(members, residual)
        squares += float(np.vdot(residuals, residuals))
    scores = loss.solver_gradient(sums).reshape(len(sums), -1)
    choice = Sandwich("cluster", name, count, bool(np.vdot(totals, totals) < 1e-9 * squares))
    return _between(root, scores.T @ scores * (count / (count - 1))), choice


def _between(root: Array, meat: Array) -> Array:
    strengths, axes = np.linalg.eigh(root @ meat @ root.T)
    # Few clusters leave directions with no variance, and those must be told from small ones.
    strengths[strengths < 1e-13 * strengths[-1]] = 0.0
    return np.asarray((axes * np.sqrt(strengths)).T @ root)
