"""Matrices that are cheap to solve with, and lie near the Hessian or below it."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np

from logitkit.family import Multinomial
from logitkit.hessian.curvature import Curvature
from logitkit.loss import Loss
from logitkit.matrix.cholesky import Cholesky
from logitkit.typedefs import Array

# Where the ridge is weak or absent, this share of a column's own curvature stands in for it.
_LEAST_RIDGE, _UNPENALISED = 1e-9, 1e-4


class Factor(Protocol):
    def solve(self, right: Array) -> Array: ...

    def is_reliable(self, precision: Any = np.float64) -> bool: ...


class ScoreBlocks:
    """A matrix that has one block per score, once the scores have been mixed."""

    def __init__(self, mixing: Array, blocks: list[Array]) -> None:
        self._mixing, self._factors = mixing, [Cholesky(block) for block in blocks]

    def solve(self, right: Array) -> Array:
        mixed = self._mixing @ right.reshape(len(self._mixing), -1)
        solved = [factor.solve(row) for factor, row in zip(self._factors, mixed, strict=True)]
        return np.ravel(self._mixing.T @ solved)

    def is_reliable(self, precision: Any = np.float64) -> bool:
        return all(factor.is_reliable(precision) for factor in self._factors)


def kronecker(curvature: Curvature) -> ScoreBlocks:
    """The Hessian as it would be if the rows' Hessians differed only in size. It costs one Gram."""
    loss = curvature.loss
    between, weights = curvature.between_scores()
    strengths, axes = np.linalg.eigh(np.nan_to_num(between))
    gram = loss.rows.reduce(lambda batch: batch.X.gram(weights[batch.rows], loss.basis))
    ridge = _ridge_matrix(loss)
    return ScoreBlocks(axes.T, [strength * gram + ridge for strength in strengths])


def tree_floor(curvature: Curvature) -> ScoreBlocks:
    """A lower bound on a multinomial Hessian: its terms for the pairs of one spanning tree."""
    loss, family = curvature.loss, curvature.loss.family
    assert isinstance(family, Multinomial)
    first, second = _heaviest_tree(curvature.pair_totals())
    weights = curvature.pair_weights(first, second)
    grams = loss.rows.reduce(lambda batch: batch.X.grams(weights[:, batch.rows], loss.basis))
    # A ridge on scores that sum to zero is the same ridge, over the classes, on each pair.
    ridge = _ridge_matrix(loss) / family.n_classes
    differences = family.coding[second] - family.coding[first]
    return ScoreBlocks(np.linalg.inv(differences).T, [gram + ridge for gram in grams])


class Diagonal:
    """The Hessian's diagonal, with columns taken about their means so as to free the intercept."""

    def __init__(self, curvature: Curvature) -> None:
        loss, rows = curvature.loss, curvature.loss.rows
        assert loss.ridge is not None
        between, weights = curvature.between_scores()
        strengths, self._axes = np.linalg.eigh(np.nan_to_num(between))
        sums, squares, _ = rows.weighted_moments(weights)
        self._means = None
        if rows.intercept:
            self._means = sums / sums[0]
            self._means[0] = 0.0
            squares = np.maximum(squares - sums * self._means, _LEAST_RIDGE * squares)
        own = np.maximum(strengths, _LEAST_RIDGE * strengths[-1])[:, None] * squares
        self.inverse_floor = 1 / np.where(
            loss.ridge > 0, np.maximum(loss.ridge, _LEAST_RIDGE * own), _UNPENALISED * own + 1e-300
        )
        # With fewer rows than columns, most eigenvalues equal the ridge. Dividing by the whole
        # diagonal would spread those out.
        share = np.where(
            loss.ridge > 0, min(SHARE[0] * (rows.n_rows / rows.n_columns) ** SHARE[1], 1.0), 1.0
        )
        self.inverse = 1 / (loss.ridge + share * own + 1e-300)
        if rows.intercept:
            self.inverse_floor[:, 0] = self.inverse[:, 0]

    def solve(self, right: Array) -> Array:
        solved = self._mixed(right) * self.inverse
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
        return mixed if self._means is None else mixed - mixed[:, :1] * self._means


SHARE = [0.5, 1.0]


def _ridge_matrix(loss: Loss) -> Array:
    if loss.ridge is None:
        return np.zeros(())
    return np.diag(loss.ridge) if loss.basis is None else (loss.basis.T * loss.ridge) @ loss.basis


def _heaviest_tree(weights: Array) -> tuple[Array, Array]:
    """Prim's algorithm, which takes less time than importing SciPy's."""
    joined, edges = np.arange(len(weights)) == 0, []
    for _ in range(len(weights) - 1):
        crossing = np.where(joined[:, None] & ~joined, np.nan_to_num(weights), -1.0)
        edges.append(divmod(int(crossing.argmax()), len(weights)))
        joined[edges[-1][1]] = True
    first, second = np.array(edges).T
    return first, second
