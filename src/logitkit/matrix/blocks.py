"""What is done alike to dense and sparse batches."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from logitkit.matrix import Block, Matrix
from logitkit.matrix.dense import Dense
from logitkit.typedefs import Array

_PIECE_CELLS = 250_000


def as_block(X: Matrix, intercept: bool) -> Block:
    """A few rows as they are, after a column of ones if there is an intercept."""
    if isinstance(X, np.ndarray):
        return Dense.centred(X, np.zeros(X.shape[1]), intercept, np.float64)
    return X.centred(np.zeros(X.shape[1]), intercept, compiled=False)


def row_forms(X: Block, root: Array) -> Array:
    """xᵀVx for each row, where V = rootᵀroot. If V is a covariance, it is the score's variance.

    With a row per class in each row of `root`, the result is classes × classes × rows.
    """
    flat, height = root.reshape(-1, root.shape[-1]), _PIECE_CELLS * root.shape[-1] // root.size + 64
    forms = np.empty((*root.shape[1:-1], *root.shape[1:-1], len(X)))
    for first in range(0, len(X), height):
        part = X if len(X) <= height else X[first : first + height]
        scores = part.product(flat).reshape(*root.shape[:-1], -1)
        pattern = "ji,ji->i" if root.ndim == 2 else "jki,jli->kli"
        forms[..., first : first + height] = np.einsum(pattern, scores, scores)
    return forms


def group_sums(X: Block, per_row: Array, groups: Array) -> Array:
    """Xᵀr over the rows of each group. Groups are numbered from 0."""
    from scipy.sparse import csc_array

    members = csc_array((per_row, groups, np.arange(len(groups) + 1)))
    if isinstance(X, Dense):
        return np.asarray(members @ X.values)
    sums = np.zeros((members.shape[0], X.n_columns))
    sums[:, X.shift :] = (members.tocsr() @ X.csr).toarray()
    sums[:, X.dense_at] = members @ X.dense.values
    return sums


class Patched(NamedTuple):
    """A batch with some of its columns replaced, without a copy of the others."""

    whole: Block
    columns: Array
    patch: Block

    def product(self, coef: Array) -> Array:
        others = coef.copy()
        others[..., self.columns] = 0.0
        return np.asarray(self.whole.product(others) + self.patch.product(coef[..., self.columns]))

    def transposed_product(self, per_row: Array) -> Array:
        sums = self.whole.transposed_product(per_row)
        sums[..., self.columns] = self.patch.transposed_product(per_row)
        return sums

    def absolute(self) -> Patched:
        return Patched(self.whole.absolute(), self.columns, self.patch.absolute())
