"""J and its derivatives over a data set, in the coordinates that solvers work in.

There are three sets of coefficients. *Raw* ones belong to the user's columns. *Centred*
ones belong to the batches, and differ from them only in the intercept. A solver's `theta`
is the centred ones, unless there is a `basis`: then they are `basis @ theta`. A basis
leaves out aliased columns and straightens ill-conditioned ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.family import binomial
from logitkit.matrix.dense import stack_roots
from logitkit.typedefs import Array

# Past this score e^-|z| is zero in float64, and the row has no curvature.
_FLAT_SCORE = 746.0


class Point(NamedTuple):
    theta: Array
    loss: float
    gradient: Array
    hessian: Any  # None unless asked for


@dataclass(frozen=True, slots=True)
class Loss:
    """J(θ) plus the ridge penalty Σ ridgeⱼ θⱼ² / 2."""

    rows: Rows
    ridge: Array | None = None
    basis: Array | None = None

    def evaluate(self, theta: Array, hessian: bool = False) -> Point:
        """One pass over the rows."""
        coef, basis = self.centred(theta), self.basis

        def sums(batch: Batch) -> tuple[Any, ...]:
            loss, residual, curvature = binomial.row_terms(batch.scores(coef), batch.y)
            return (
                np.add.reduce(batch.weighted(loss)),  # J = Σ loss
                batch.X.transposed_product(batch.weighted(residual)),  # ∇J = Σ (h - y) x
                batch.X.gram(batch.weighted(curvature), basis) if hessian else 0.0,
            )

        if self.rows.compiled and not hessian:
            loss, gradient, gram = (*self._sweep(coef), np.empty(0))
        else:
            loss, gradient, gram = self.rows.reduce(sums, _add_each)
        if self.ridge is not None:
            loss += self.penalty(theta)
            gradient = gradient + self.ridge * coef
            if hessian and basis is None:
                gram.flat[:: len(coef) + 1] += self.ridge
            elif hessian and basis is not None:
                gram += (basis.T * self.ridge) @ basis
        if basis is not None:
            gradient = gradient @ basis
        return Point(theta, float(loss), gradient, gram if hessian else None)

    def penalty(self, theta: Array) -> float:
        return 0.0 if self.ridge is None else 0.5 * float(self.ridge @ self.centred(theta) ** 2)

    def largest_shift(self, theta: Array, step: Array, enough: float) -> float:
        """A bound on how far `step` moves the score of any row that has curvature.

        A shift of s changes a row's curvature by a factor of at most e^s, so this says
        how far the Hessian at `theta` can be trusted. A bound below `enough` is not refined.
        """
        coef, change = self.centred(theta), self.centred(step)

        def largest(batch: Batch) -> float:
            shift = np.abs(batch.X.product(change))
            most = np.maximum.reduce(shift)
            if most >= enough:
                curved = np.abs(batch.scores(coef)) - shift < _FLAT_SCORE
                most = np.maximum.reduce(shift * (batch.weighted(curved) > 0))
            return float(most)

        return self.rows.reduce(largest, max)

    def hessian_root(self, theta: Array | None) -> Array:
        """A square R with RᵀR the Hessian in centred coordinates, by QR.

        Without `theta`, every row gets its largest curvature, which bounds all Hessians.
        """
        size = self.rows.n_columns

        def root(batch: Batch) -> Array:
            if theta is None:
                curvature = np.full(len(batch.y), binomial.MAX_CURVATURE)
            else:
                curvature = binomial.row_terms(batch.scores(self.centred(theta)), batch.y)[2]
            return batch.X.gram_root(batch.weighted(curvature))

        triangle = self.rows.reduce(root, stack_roots)
        if self.ridge is not None:
            return stack_roots(triangle, np.diag(np.sqrt(self.ridge)))
        return np.vstack([triangle, np.zeros((size - len(triangle), size))])

    def centred(self, theta: Array) -> Array:
        return theta if self.basis is None else self.basis @ theta

    def raw(self, theta: Array) -> Array:
        """Raw coefficients. The map is linear, so it also applies to columns of a matrix."""
        coef = self.centred(theta).copy()
        if self.rows.intercept:
            coef[0] -= self.rows.centre.dot(coef[1:])
        return coef

    def centred_from_raw(self, raw: Array) -> Array:
        coef = raw.copy()
        if self.rows.intercept:
            coef[0] += self.rows.centre.dot(coef[1:])
        return coef

    def _sweep(self, coef: Array) -> tuple[float, Array]:
        from logitkit.family.binomial_kernel import loss_and_residuals

        return self.rows.sweep(coef, loss_and_residuals)


def _add_each(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))
