"""What is done alike to dense and sparse batches, and to tiles on a device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.matrix import Block, Matrix
from logitkit.matrix.dense import TINY_PRODUCT, Dense
from logitkit.matrix.device import DeviceMatrix
from logitkit.matrix.device_tile import Tile
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse

_PIECE_CELLS, _FEW_ROWS = 250_000, 250
_LOOKUP_COST = 4  # in multiplications


def as_block(X: Matrix, intercept: bool) -> Block:
    """A few rows as they are, after a column of ones if there is an intercept."""
    if isinstance(X, np.ndarray):
        return Dense.centred(X, np.zeros(X.shape[1]), intercept, np.float64)
    if isinstance(X, DeviceMatrix):
        return X.as_tile(intercept)
    return X.centred(np.zeros(X.shape[1]), intercept, compiled=False)


def row_forms(X: Block, root: Array) -> Array:
    """xᵀVx for each row, where V = rootᵀroot. If V is a covariance, it is the score's variance.

    With a row per class in each row of `root`, the result is classes × classes × rows.
    """
    pattern = "ji,ji->i" if root.ndim == 2 else "jki,jli->kli"
    if isinstance(X, Tile):
        return X.delivered(_forms_on_device(X.fetching(False), root, pattern))
    if not isinstance(X, Dense) and root.ndim == 2 and len(X) > len(root):
        width = int(np.diff(X.starts).max())
        if 0 < _LOOKUP_COST * width * (width + len(X.dense_at)) < X.size / len(X) * len(root):
            return _forms_by_lookup(X, root, width)
    flat, height = root.reshape(-1, root.shape[-1]), _PIECE_CELLS * root.shape[-1] // root.size + 64
    if isinstance(X, Dense) and root.size * _FEW_ROWS <= TINY_PRODUCT:
        height = TINY_PRODUCT // root.size  # BLAS has a faster way with these
    forms = np.empty((*root.shape[1:-1], *root.shape[1:-1], len(X)))
    for first in range(0, len(X), height):
        part = X if len(X) <= height else X[first : first + height]
        scores = part.product(flat).reshape(*root.shape[:-1], -1)
        forms[..., first : first + height] = np.einsum(pattern, scores, scores)
    return forms


def _forms_on_device(X: Tile, root: Array, pattern: str) -> Any:
    """In pieces whose scores take about as much room as the tile."""
    xp, flat = X.xp, X.xp.floats(root.reshape(-1, root.shape[-1]))
    height, forms = len(X) * root.shape[-1] ** 2 // max(root.size, 1) + 64, []
    for first in range(0, len(X) or 1, height):
        part = X[first : first + height]
        scores = xp.reshape(part.product(flat), (*root.shape[:-1], len(part)))
        forms.append(xp.einsum(pattern, scores, scores))
    return xp.concat(forms, axis=-1)


def _forms_by_lookup(X: Sparse, root: Array, width: int) -> Array:
    """With few entries in a row, each pair of them is looked up in V."""
    csr, of_entries = X.csr, root[:, X.shift :]
    # Dense columns may be far from centred, so they go through the root and lose no digits.
    axes, triangle = np.linalg.qr(root[:, X.dense_at])
    own, shared = X.dense.product(triangle), (csr @ of_entries.T.dot(axes)).T
    forms: Array = np.einsum("ji,ji->i", own, own + 2 * shared)
    places = csr.indptr[:-1] + np.arange(width)[:, None]
    data = csr.data.take(places, mode="clip") * (places < csr.indptr[1:]).astype(np.float64)
    indices, among = csr.indices.take(places, mode="clip"), of_entries.T.dot(of_entries)
    for values, columns in zip(data, indices, strict=True):
        forms += values * np.einsum("ji,ji->i", data, among[columns, indices])
    return forms


def group_sums(X: Block, per_row: Array, groups: Array) -> Array:
    """Xᵀr over the rows of each group. Groups are numbered from 0."""
    if isinstance(X, Tile):
        return X.group_sums(per_row, groups)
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
