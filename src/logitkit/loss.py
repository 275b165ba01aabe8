"""J and its derivatives over a data set, in the coordinates that solvers work in.

There are three sets of coefficients. *Raw* ones belong to the user's columns. *Centred*
ones belong to the batches, and differ from them only in the intercept. Both have a row per
class if the family is multinomial. A solver's `theta` is flat, and is taken to the centred
ones by the family's `coding` and by a `basis`, if there is one. A basis leaves out aliased
columns and straightens ill-conditioned ones. Where only the first is needed, it is cheaper to
pin their places in `theta`: those get no gradient, and a Hessian that keeps them apart.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.products import rough_product
from logitkit.data.roots import gram_root
from logitkit.data.rows import Batch, Rows, add_each
from logitkit.data.sweeps import sweep
from logitkit.devices import namespace, total
from logitkit.family import BINOMIAL, Family, Multinomial, binomial
from logitkit.matrix.dense import stack_roots
from logitkit.typedefs import Array

# Past this score e^-|z| is zero in float64, and the row has no curvature.
_FLAT_SCORE = 746.0


class Point(NamedTuple):
    theta: Array
    loss: float
    gradient: Array
    hessian: Any  # None unless asked for
    inverse: Any = None  # of the Hessian, if it has been needed already


@dataclass(frozen=True, slots=True)
class Loss:
    """J(θ) plus the ridge penalty Σ ridgeⱼ θⱼ² / 2, with a strength for each column."""

    rows: Rows
    ridge: Array | None = None
    basis: Array | None = None
    family: Family = BINOMIAL
    pinned: Array | None = None
    is_convex = True

    @property
    def is_identified(self) -> bool:
        """Whether aliased columns have been looked for, and set aside."""
        return self.basis is not None or self.pinned is not None

    def over_parts[Result](
        self,
        function: Callable[[Loss], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of this loss on each part of the rows, combined."""
        if not self.rows.is_parted:
            return function(self)
        return self.rows.over_parts(lambda part: function(replace(self, rows=part)), combine)

    def evaluate(self, theta: Array, hessian: bool = False) -> Point:
        """One pass over the rows."""
        coef = self.centred(theta)
        loss, gradient, grams = self.over_parts(lambda own: own._sums(coef, hessian), add_each)
        if self.ridge is not None:
            pull = self.ridge * coef
            loss += 0.5 * np.vdot(pull, coef)
            gradient = gradient + pull
        matrix = self._hessian(grams) if hessian else None
        if coef is not theta:
            gradient = self.solver_gradient(gradient)
        return Point(theta, float(loss), self.unpinned(gradient), matrix)

    def _sums(self, coef: Array, hessian: bool) -> tuple[Any, ...]:
        rows, family = self.rows, self.family
        coef, basis = rows.near(coef), rows.near(self.basis) if hessian else None

        def sums(batch: Batch) -> tuple[Any, ...]:
            loss, residual, curvature = family.row_terms(batch.scores(coef), batch.y)
            return (
                total(batch.weighted(loss)),  # J = Σ loss
                batch.X.transposed_product(batch.weighted(residual)),  # ∇J = Σ (h - y) x
                self._grams(batch, curvature, basis) if hessian else 0.0,
            )

        has_kernel = family.coding is None or (rows.in_place and rows.offset is None)
        if not hessian and rows.compiled and has_kernel:
            return *sweep(rows, coef, family.row_function(), rows.weights, rows.offset), 0.0
        return rows.reduce_near(sums, add_each)

    def unpinned(self, changes: Array) -> Array:
        """Sets the pinned places of a change in theta, or of several, to 0."""
        if self.pinned is not None:
            changes[..., self.pinned] = 0.0
        return changes

    def penalty(self, theta: Array) -> float:
        if self.ridge is None:
            return 0.0
        return 0.5 * float(np.vdot(coef := self.centred(theta), self.ridge * coef))

    def ridge_matrix(self) -> Array:
        """The penalty's Hessian for one score."""
        if self.ridge is None:
            return np.zeros(())
        basis = self.basis
        return np.diag(self.ridge) if basis is None else (basis.T * self.ridge) @ basis

    def largest_shift(self, theta: Array, step: Array, enough: float) -> float:
        """A bound on how far `step` moves the score of any row that has curvature.

        A shift of s changes a row's curvature by a factor of at most e^s, so this says
        how far the Hessian at `theta` can be trusted. A bound below `enough` is not refined.
        """
        rows, family = self.rows, self.family
        if rows.is_parted:
            return float(
                self.over_parts(lambda own: own.largest_shift(theta, step, enough), np.maximum)
            )
        if rows.on_device and (most := self._largest_on_device(step)) < enough:
            return most
        shift = family.spread(rough_product(rows, self.centred(step)))
        most = float(np.maximum.reduce(shift))
        if most < enough:
            return most
        curved = family.lead(self.rough_scores(theta)) - shift < _FLAT_SCORE
        if rows.weights is not None:
            curved &= rows.weights > 0
        return float(np.maximum.reduce(shift * curved))

    def _largest_on_device(self, step: Array) -> float:
        """Among all rows, without fetching a value for each."""
        change, spread = self.rows.near(self.centred(step)), self.family.spread
        xp = namespace(change)
        return float(
            self.rows.reduce_near(lambda b: xp.max(spread(b.X.product(change))), xp.maximum)
        )

    def rough_scores(self, theta: Array) -> Array:
        """The scores of all rows, good enough to find their curvature."""
        scores = rough_product(self.rows, self.centred(theta))
        return scores if self.rows.offset is None else scores + self.rows.offset

    def hessian_root(self, theta: Array | None) -> Array:
        """A square R with RᵀR the binomial Hessian in centred coordinates, by QR.

        Without `theta`, every row gets its largest curvature. That bounds all Hessians of
        either family, score by score.
        """
        most = binomial.MAX_CURVATURE * (1 if self.family.coding is None else 2)

        def weights(batch: Batch) -> Array:
            if theta is None:
                return batch.weighted(np.full(len(batch.y), most))
            return batch.weighted(binomial.row_terms(batch.scores(self.centred(theta)), batch.y)[2])

        root = gram_root(self.rows, weights)
        return root if self.ridge is None else stack_roots(root, np.diag(np.sqrt(self.ridge)))

    def centred(self, theta: Array) -> Array:
        """The map is linear, and also takes a row for each of several thetas."""
        coding = self.family.coding
        if coding is not None:
            theta = coding @ theta.reshape(*theta.shape[:-1], coding.shape[1], -1)
        return theta if self.basis is None else theta @ self.basis.T

    def solver_gradient(self, centred_gradient: Array) -> Array:
        """The transpose of `centred`."""
        return self.coded(centred_gradient if self.basis is None else centred_gradient @ self.basis)

    def coded(self, by_class: Array) -> Array:
        """A row per class as a flat theta."""
        coding = self.family.coding
        return by_class if coding is None else (coding.T @ by_class).ravel()

    def raw(self, theta: Array) -> Array:
        return self.uncentred(self.centred(theta))

    def uncentred(self, centred: Array) -> Array:
        coef = centred.copy()
        if self.rows.intercept:
            coef.T[0] -= coef[..., 1:].dot(self.rows.centre).T
        return coef

    def centred_from_raw(self, raw: Array) -> Array:
        coef = raw.copy()
        if self.rows.intercept:
            coef[..., 0] += coef[..., 1:].dot(self.rows.centre)
        return coef

    def _grams(self, batch: Batch, curvature: Array, basis: Array | None) -> Array:
        if self.family.coding is None:
            return batch.X.gram(batch.weighted(curvature), basis)
        return batch.X.grams(batch.weighted(self.family.pair_weights(curvature)), basis)

    def _hessian(self, grams: Array) -> Array:
        family, ridge, basis = self.family, self.ridge, self.basis
        matrix = family.assemble(grams) if isinstance(family, Multinomial) else grams
        if ridge is not None:
            n_scores = len(matrix) // grams.shape[-1]
            if basis is None:
                matrix.flat[:: len(matrix) + 1] += (
                    ridge if n_scores == 1 else np.tile(ridge, n_scores)
                )
            else:
                matrix += np.kron(np.eye(n_scores), self.ridge_matrix())
        if self.pinned is not None:
            matrix[self.pinned] = matrix[:, self.pinned] = 0.0
            matrix[self.pinned, self.pinned] = 1.0
        return matrix
