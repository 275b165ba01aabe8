"""Matrices that are cheap to solve with, and lie near the Hessian or below it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from logitkit.data.rows import Batch
from logitkit.family import Multinomial
from logitkit.hessian.curvature import Curvature
from logitkit.matrix.cholesky import BorderedCholesky, Cholesky
from logitkit.matrix.dense import add_moments
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse

# Where the ridge is weak or absent, this share of a column's own curvature stands in for it.
_LEAST_RIDGE, _UNPENALISED = 1e-9, 1e-4
_MOST_CORRECTED = 100
_NEGLIGIBLE_ROW = 0.01


class Factor(Protocol):
    def solve(self, right: Array) -> Array: ...

    def is_reliable(self, precision: Any = np.float64) -> bool: ...


class ScoreBlocks:
    """A matrix that has one block per score, once the scores have been mixed."""

    def __init__(self, mixing: Array, blocks: list[Array]) -> None:
        self._mixing, self._factors = mixing, [Cholesky(block) for block in blocks]

    def solve(self, right: Array) -> Array:
        mixed = self._mixing @ right.reshape(self._mixing.shape[1], -1)
        solved = [factor.solve(row) for factor, row in zip(self._factors, mixed, strict=True)]
        return np.ravel(self._mixing.T @ solved)

    def is_reliable(self, precision: Any = np.float64) -> bool:
        return all(factor.is_reliable(precision) for factor in self._factors)


def sparse_hessian(curvature: Curvature) -> Factor:
    """The binomial Hessian itself, of sparse rows."""
    loss = curvature.loss

    def of_batch(own: Curvature, batch: Batch) -> tuple[Array, Array]:
        X = cast("Sparse", batch.X)
        return X.bordered_gram(own.variances[batch.rows]), X.shared_columns()

    sums, shared = curvature.reduce(of_batch, lambda a, b: (a[0] + b[0], a[1]))
    added = np.zeros(len(sums)) if loss.ridge is None else loss.ridge.copy()
    if loss.pinned is not None:
        sums[loss.pinned] = sums[:, np.flatnonzero(np.isin(shared, loss.pinned))] = 0.0
        added[loss.pinned] = 1.0
    sums[:, -1] += added
    sums[shared, np.arange(len(shared))] += added[shared]
    return BorderedCholesky(sums[:, :-1], sums[:, -1], shared)


class Kronecker:
    """The Hessian as it would be if the rows' Hessians differed only in size. It costs one Gram.

    Curvature depends on the scores, so that is most wrong along the coefficients themselves.
    With few classes, the true Hessian along those is cheap, and takes its place there.
    """

    def __init__(self, curvature: Curvature, theta: Array) -> None:
        loss = curvature.loss
        strengths, axes = np.linalg.eigh(between := np.nan_to_num(curvature.between_scores()))
        gram = curvature.reduce(lambda own, batch: batch.X.gram(own.sizes[batch.rows], loss.basis))
        ridge = np.zeros_like(gram) + loss.ridge_matrix()
        self._blocks = ScoreBlocks(axes.T, [strength * gram + ridge for strength in strengths])
        self._along: Array | None = None
        by_score = theta.reshape(len(axes), -1)
        is_cheap = len(axes) ** 3 <= _MOST_CORRECTED * len(gram)
        if not (is_cheap and by_score[:, 1:].any() and np.isfinite(gram).all()):
            return
        spanning = np.vstack([np.eye(1, len(gram)), by_score])
        sizes, mixing = np.linalg.eigh(spanning @ gram @ spanning.T)
        is_real = sizes > 1e-6 * sizes[-1]
        along = spanning.T @ mixing[:, is_real] / np.sqrt(sizes[is_real])
        part = replace(loss, basis=along if loss.basis is None else loss.basis @ along)
        true = Cholesky(part.evaluate(np.ravel(by_score @ gram @ along), hessian=True).hessian)
        scores, columns = np.eye(len(axes)), np.eye(along.shape[1])
        assumed = Cholesky(np.kron(between, columns) + np.kron(scores, along.T @ ridge @ along))
        if is_real.any() and true.is_reliable() and assumed.is_reliable():
            self._along, self._correction = along, true.inverse() - assumed.inverse()

    def solve(self, right: Array) -> Array:
        solution, along = self._blocks.solve(right), self._along
        if along is not None:
            corrected = self._correction.dot(np.ravel(right.reshape(-1, len(along)).dot(along)))
            solution += np.ravel(corrected.reshape(-1, along.shape[1]).dot(along.T))
        return solution

    def is_reliable(self, precision: Any = np.float64) -> bool:
        return self._blocks.is_reliable(precision)


def class_blocks(curvature: Curvature) -> ScoreBlocks:
    """Each class's own block of the Hessian. It suits classes that are nearly separated."""
    loss, coding = curvature.loss, curvature.loss.family.coding
    assert coding is not None
    least = (
        _NEGLIGIBLE_ROW * curvature.summed(lambda own: own.variances.sum(axis=1)) / loss.rows.n_rows
    )

    def grams(own: Curvature, batch: Batch) -> Array:
        variances = own.variances[:, batch.rows]
        counted = zip(variances > least[:, None], variances, strict=True)
        return np.array([batch.X[rows].gram(weights[rows]) for rows, weights in counted])

    blocks = curvature.reduce(grams)
    if loss.basis is not None:
        blocks = loss.basis.T @ blocks @ loss.basis
    # The other classes stand in for the rows that were left out, and keep steps from running off.
    blocks += _NEGLIGIBLE_ROW * blocks.mean(axis=0) + loss.ridge_matrix()
    blocks.reshape(len(blocks), -1)[:, :: blocks.shape[1] + 1] *= 1 + _LEAST_RIDGE
    return ScoreBlocks(np.linalg.pinv(coding - coding.mean(axis=0)).T, list(blocks))


def tree_floor(curvature: Curvature) -> ScoreBlocks:
    """A lower bound on a multinomial Hessian: its terms for the pairs of one spanning tree."""
    loss, family = curvature.loss, curvature.loss.family
    assert isinstance(family, Multinomial)
    first, second = _heaviest_tree(curvature.pair_totals())
    grams = curvature.reduce(
        lambda own, batch: batch.X.grams(own.pair_weights(first, second, batch.rows), loss.basis)
    )
    # A ridge on scores that sum to zero is the same ridge, over the classes, on each pair.
    ridge = loss.ridge_matrix() / family.n_classes
    differences = family.coding[second] - family.coding[first]
    return ScoreBlocks(np.linalg.inv(differences).T, [gram + ridge for gram in grams])


class Diagonal:
    """The Hessian's diagonal, with columns taken about their means so as to free the intercept."""

    def __init__(self, curvature: Curvature, ridge: Array) -> None:
        rows = curvature.loss.rows
        strengths, self._axes = np.linalg.eigh(np.nan_to_num(curvature.between_scores()))
        sums, squares, _ = curvature.summed(
            lambda own: own.loss.rows.weighted_moments(own.sizes), add_moments
        )
        self._means = None
        if rows.intercept:
            self._means = sums / sums[0]
            self._means[0] = 0.0
            squares = np.maximum(squares - sums * self._means, _LEAST_RIDGE * squares)
        own = np.maximum(strengths, _LEAST_RIDGE * strengths[-1])[:, None] * squares
        self.inverse_floor = 1 / np.where(
            ridge > 0, np.maximum(ridge, _LEAST_RIDGE * own), _UNPENALISED * own + 1e-300
        )
        # Only a floor that is all ridge holds at other points too.
        self.is_lasting = bool((ridge > _LEAST_RIDGE * own)[:, int(rows.intercept) :].all())
        # With fewer rows than columns, most eigenvalues equal the ridge. Dividing by the whole
        # diagonal would spread those out.
        share = np.where(ridge > 0, min(0.5 * rows.n_rows / rows.n_columns, 1.0), 1.0)
        self.inverse = 1 / (ridge + share * own + 1e-300)
        if rows.intercept:
            self.inverse_floor[:, 0] = self.inverse[:, 0]

    def solve(self, right: Array) -> Array:
        solved = self._mixed(right)
        solved *= self.inverse
        if self._means is not None:
            solved[:, 0] -= solved.dot(self._means)
        return np.ravel(solved if len(solved) == 1 else self._axes @ solved)

    def most_decrement(self, gradient: Array) -> float:
        """An upper bound on gᵀH⁻¹g, since the Hessian is at least the ridge."""
        mixed = self._mixed(gradient)
        return float(np.vdot(mixed, mixed * self.inverse_floor))

    def _mixed(self, vector: Array) -> Array:
        mixed = vector.reshape(len(self._axes), -1)
        mixed = mixed if len(mixed) == 1 else self._axes.T @ mixed
        if self._means is None:
            return mixed.copy()
        centred = -mixed[:, :1] * self._means
        centred += mixed
        return np.asarray(centred)


def _heaviest_tree(weights: Array) -> tuple[Array, Array]:
    """By Prim's algorithm, which unlike SciPy's takes a weight of 0 for an edge."""
    joined, edges = np.arange(len(weights)) == 0, []
    for _ in range(len(weights) - 1):
        crossing = np.where(joined[:, None] & ~joined, np.nan_to_num(weights), -1.0)
        edges.append(divmod(int(crossing.argmax()), len(weights)))
        joined[edges[-1][1]] = True
    first, second = np.array(edges).T
    return first, second
