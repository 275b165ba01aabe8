"""Robust covariances: H⁻¹ M H⁻¹, where the meat M adds up the squares of independent scores."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, cast

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.data.sketch import count_distinct, least_keys, share_of
from logitkit.design.limits import check_memory
from logitkit.design.response import observations
from logitkit.errors import InferenceError, counted
from logitkit.family import Multinomial
from logitkit.fitting.record import Fit
from logitkit.inference.leverage import leverage
from logitkit.loss import Loss
from logitkit.matrix.blocks import group_sums
from logitkit.typedefs import Array

Kind = Literal["HC0", "HC1", "HC3", "cluster"]

_LEAST_SPARE_BYTES = 1_000_000
_BYTES_PER_SUM = 48  # adding two copies them, while other parts are still being read


@dataclass(frozen=True, slots=True)
class Sandwich:
    """The choice of robust errors. The model file stores it."""

    kind: Kind
    cluster: str | None = None  # the column, if one was named
    n_clusters: int = 0
    has_cluster_terms: bool = False  # the model fits each cluster's own mean


def by_observation(fit: Fit, loss: Loss, theta: Array, root: Array, kind: Kind | None) -> Array:
    """A root of the covariance, from one of H⁻¹. Without a `kind`, that of a weighted survey."""
    coef, family, n = loss.centred(theta), loss.family, fit.n_used
    centred_root, weighting = loss.centred(root), fit.weighting
    if kind is not None and n <= fit.rank:
        raise InferenceError(
            f"Robust errors need more rows than coefficients, but there are {counted(n, 'row')} "
            f"for {fit.rank:,}. If rows count trials, give each trial a row, with weights=."
        )

    def grams(counts: tuple[Array, Array], batch: Batch) -> Array:
        repeats, sizes = (values[batch.rows] for values in counts)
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

    meat = loss.rows.over_parts(
        lambda part: part.reduce(partial(grams, observations(part, weighting)))
    )
    meat = family.assemble(meat) if isinstance(family, Multinomial) else meat
    spent = {None: 1, "HC1": fit.rank}.get(kind, 0)
    meat = meat * (n / max(n - spent, 1))
    # A row with a huge value has much curvature and next to no residual, which is not rounding.
    sizes = np.sqrt(np.abs(np.einsum("ij,ij->i", root @ meat, root)))
    return _between(root, meat, np.where(sizes > 0, sizes, 1.0))


class _ClusterSums(NamedTuple):
    keys: Array
    scores: Array  # clusters × scores × columns
    residuals: Array  # clusters × scores
    squares: float  # of all the residuals

    def plus(self, other: _ClusterSums) -> _ClusterSums:
        keys = np.union1d(self.keys, other.keys)
        scores = np.zeros((len(keys), *self.scores.shape[1:]))
        residuals = np.zeros(scores.shape[:2])
        for own in (self, other):
            at = np.searchsorted(keys, own.keys)
            scores[at] += own.scores
            residuals[at] += own.residuals
        return _ClusterSums(keys, scores, residuals, self.squares + other.squares)


def by_cluster(loss: Loss, theta: Array, root: Array, name: str | None) -> tuple[Array, Sandwich]:
    """A root of the covariance, from the rows' `groups`. Only clusters with weight count."""
    coef, rows = loss.centred(theta), loss.rows

    def counted_rows(part: Rows, share: int, n_shares: int) -> Array:
        assert part.groups is not None
        is_counted = np.ones(part.n_rows, bool) if part.weights is None else part.weights > 0
        if n_shares > 1:
            is_counted &= share_of(part.groups, n_shares) == share
        return is_counted

    def sums(share: int, n_shares: int, part: Rows) -> _ClusterSums:
        assert part.groups is not None
        is_counted = counted_rows(part, share, n_shares)
        keys, codes = np.unique(part.groups[is_counted], return_inverse=True)
        check_memory(len(keys) * coef.size, f"The scores of {len(keys):,} clusters", copies=3)
        scores = np.zeros((len(keys), part.n_scores, part.n_columns))
        totals, squares, done = np.zeros(scores.shape[:2]), 0.0, 0
        for batch in part.batches():
            residuals = batch.weighted(loss.family.row_terms(batch.scores(coef), batch.y)[1])
            if not (own := is_counted[batch.rows]).any():
                continue
            X, residuals = (
                (batch.X, residuals) if own.all() else (batch.X[own], residuals[..., own])
            )
            present, members = np.unique(codes[done : (done := done + len(X))], return_inverse=True)
            for score, residual in enumerate(np.atleast_2d(residuals)):
                scores[present, score] += group_sums(X, residual, members)
                totals[present, score] += np.bincount(members, residual)
            squares += float(np.vdot(residuals, residuals))
        return _ClusterSums(keys, scores, totals, squares)

    meat, count, of_totals, squares, n_shares = 0.0, 0, 0.0, 0.0, _shares_needed(rows, coef.size)
    for share in range(n_shares):
        found = rows.over_parts(partial(sums, share, n_shares), _ClusterSums.plus)
        if len(found.keys):
            scores = loss.solver_gradient(found.scores).reshape(len(found.keys), -1)
            meat, count, squares = (
                meat + scores.T @ scores,
                count + len(scores),
                squares + found.squares,
            )
            of_totals += float(np.vdot(found.residuals, found.residuals))
            del found, scores  # before the next share is gathered
    if count < 2:
        raise InferenceError("Cluster errors need at least two clusters, but all rows are in one.")
    choice = Sandwich("cluster", name, count, of_totals < 1e-9 * squares)
    return _between(root, np.asarray(meat) * (count / (count - 1))), choice


def _shares_needed(rows: Rows, n_coefficients: int) -> int:
    """Into how many the clusters must be divided, by their keys, for the sums of one to fit."""
    if not rows.is_parted:
        return 1
    sketch = rows.over_parts(lambda part: least_keys(cast("Array", part.groups)), least_keys)
    count = count_distinct(sketch)
    size = count * (n_coefficients + 4) * _BYTES_PER_SUM  # with its key, residual and places
    return int(size / max(rows.spare_bytes, _LEAST_SPARE_BYTES)) + 1


def _between(root: Array, meat: Array, sizes: Array | float = 1.0) -> Array:
    """`sizes` are those, along each row of the root, against which rounding is judged."""
    unit = (root.T / sizes).T
    strengths, axes = np.linalg.eigh(unit @ meat @ unit.T)
    # Few clusters leave directions with no variance, and those must be told from small ones.
    strengths[strengths < 1e-13 * strengths[-1]] = 0.0
    return np.asarray((axes * np.sqrt(strengths)).T * sizes @ root)
