"""The Hessian at one point, for problems where forming all of it would cost too much.

It keeps each row's curvature, so that solvers need not. Of rows in parts it keeps none, and
whatever has a value per row is to be had only under `summed`.
"""

import operator
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from logitkit.data.products import rough_product, rough_transposed_product
from logitkit.data.rows import Batch
from logitkit.data.sweeps import sweep
from logitkit.family import Multinomial
from logitkit.loss import Loss
from logitkit.matrix import Block
from logitkit.typedefs import Array

_PIECE_ROWS = 8192


class Curvature:
    """`submatrix` and `diagonal_less_outer` are for a loss with no basis and free coding."""

    def __init__(self, loss: Loss, theta: Array) -> None:
        self.loss, self._rows, self._family, self._theta = loss, loss.rows, loss.family, theta
        self._sent: Array | None = None
        if loss.rows.is_parted:
            return
        scores = loss.rough_scores(theta)
        self._state = np.empty(scores.shape)
        # In pieces, so that the temporaries stay in cache.
        for first in range(0, loss.rows.n_rows, _PIECE_ROWS):
            part = slice(first, first + _PIECE_ROWS)
            self._state[..., part] = loss.family.curvature(scores[..., part])

    def summed[Result](
        self,
        function: Callable[[Curvature], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of the curvature of each part of the rows, combined."""
        if not self._rows.is_parted:
            return function(self)
        theta = self._theta
        return self.loss.over_parts(lambda own: function(Curvature(own, theta)), combine)

    @cached_property
    def sizes(self) -> Array:
        """The trace of each row's Hessian."""
        return self.variances if self.variances.ndim == 1 else self.variances.sum(axis=0)

    @cached_property
    def variances(self) -> Array:
        """The diagonal of each row's Hessian in its scores, weighted."""
        return self._weighted(self._family.variances(self._state))

    @cached_property
    def diagonal_less_outer(self) -> tuple[Array, Array]:
        """D and q, with a row per score, for which a row's Hessian is diag(D) - qqᵀ."""
        if not isinstance(self._family, Multinomial):
            return self.variances[None], np.empty((0, 0))
        h, weights = np.ascontiguousarray(self._state), self._rows.weights
        return self._weighted(h), h if weights is None else h * np.sqrt(weights)

    def times(self, vector: Array) -> Array:
        """The Hessian, with its ridge, times a vector."""
        loss, change = self.loss, self.loss.centred(vector)
        product = self.summed(lambda own: own._times(change))
        if loss.ridge is not None:
            product = product + loss.ridge * change
        return loss.solver_gradient(product)

    def _times(self, change: Array) -> Array:
        rows = self._rows
        # The tiles of a wide X do not stay in cache, so nothing is saved by one pass over them.
        is_wide = rows.in_place and rows.n_columns > rows.n_rows
        if rows.compiled and change.ndim == 1 and not is_wide:
            from logitkit.family.kernels import weighted_scores

            return sweep(rows, change, weighted_scores, self.variances, None)[1]
        if rows.in_place:
            per_row = self._family.hessian_times(self._state, rough_product(rows, change))
            return rough_transposed_product(rows, self._weighted(per_row))
        change = rows.near(change)

        def of_batch(batch: Batch) -> Array:
            state = self._near_state[..., batch.rows]
            per_row = self._family.hessian_times(state, batch.X.product(change))
            return batch.X.transposed_product(batch.weighted(per_row))

        return rows.reduce_near(of_batch)

    @property
    def _near_state(self) -> Array:
        if self._sent is None:
            self._sent = self._rows.near(self._state)
        return self._sent

    def between_scores(self) -> Array:
        """A matrix A for which sizes[i] · A is near row i's Hessian in the solver's scores."""
        if not isinstance(self._family, Multinomial):
            return np.ones((1, 1))
        pairs, coding = self.pair_totals(), self._family.coding
        return np.asarray(coding.T @ (np.diag(pairs.sum(axis=1)) - pairs) @ coding / pairs.sum())

    def pair_totals(self) -> Array:
        """The curvature between each two classes, summed over the rows."""
        totals: Array = self.summed(lambda own: own._weighted(own._state) @ own._state.T)
        return np.asarray(totals * (1 - np.eye(len(totals))))

    def pair_weights(self, first: Array, second: Array, rows: slice) -> Array:
        """Some rows' curvature between the classes first[i] and second[i]."""
        products, weights = self._state[first, rows] * self._state[second, rows], self._rows.weights
        return np.asarray(products if weights is None else products * weights[rows])

    def submatrix(self, chosen: Array, precision: Any) -> Array:
        """The Hessian of some coefficients, in rising order, where each class has its own."""
        return self.summed(lambda own: own._submatrix(chosen, precision))

    def _submatrix(self, chosen: Array, precision: Any) -> Array:
        rows, variances = self._rows, self.variances
        if variances.ndim == 1:
            return rows.reduce_columns(chosen, precision, lambda X, part: X.gram(variances[part]))
        classes, columns = np.divmod(chosen, rows.n_columns)
        distinct, places = np.unique(columns, return_inverse=True)
        edges = np.searchsorted(classes, np.arange(len(variances) + 1))
        outer = self.diagonal_less_outer[1]

        def gram(X: Block, part: slice) -> Array:
            scaled = X.columns(places).scaled(outer[:, part], classes)
            matrix = scaled.gram(np.ones(part.stop - part.start))
            matrix *= -1.0
            for k in np.unique(classes):
                own = slice(edges[k], edges[k + 1])
                matrix[own, own] = X.columns(places[own]).gram(variances[k, part])
            return matrix

        return rows.reduce_columns(distinct, precision, gram)

    def reduce[Result](
        self,
        function: Callable[[Curvature, Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        """`function` of every batch, and of the curvature in which its `rows` are counted."""
        return self.summed(lambda own: own._rows.reduce(partial(function, own), combine), combine)

    def _weighted(self, per_row: Array) -> Array:
        return per_row if self._rows.weights is None else per_row * self._rows.weights
