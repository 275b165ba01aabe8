"""The Gram root of a sparse batch, as accurate as a QR factorisation of its rows.

Cholesky's factor of the Gram is good enough for columns that are clearly new. What is left
of the others is worked out from the rows, since squaring would have rounded it away.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitkit.matrix.dense import stack_roots, triangle_of
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse

_CLEARLY_NEW = 1e-5
_PIECE_CELLS = 1_000_000


def root_from_gram(X: Sparse, weights: Array) -> Array:
    """A triangle R with RᵀR = X.gram(weights)."""
    gram, size = X.gram(weights), X.n_columns
    lengths = np.sqrt(gram.diagonal())
    used = np.flatnonzero(lengths)
    if not (len(used) and np.isfinite(lengths).all()):
        return np.diag(lengths * 0.0)  # NaN for a column that holds one
    unit = gram[np.ix_(used, used)] / lengths[used] / lengths[used, None]
    factor, order, rank, _ = lapack.dpstrf(unit, _CLEARLY_NEW)
    clear, others = used[order[:rank] - 1], used[order[rank:] - 1]
    root = np.zeros((size, size))
    root[:rank, used[order - 1]] = np.triu(factor[:rank]) * lengths[used[order - 1]]
    if len(others):
        triangle = root[:rank, clear]
        height = max(_PIECE_CELLS // len(others), 1024)
        pieces = [(X[i : i + height], weights[i : i + height]) for i in range(0, len(X), height)]
        residual = np.zeros((len(others), size))
        residual[np.arange(len(others)), others] = 1.0
        for _ in range(2):  # least squares on the clear columns, refined from the rows
            residual[:, clear] = -solve_triangular(triangle, root[:rank, others]).T
            along = np.zeros_like(residual)
            for part, w in pieces:
                along += part.transposed_product(w * part.product(residual))
            root[:rank, others] += solve_triangular(triangle, along[:, clear].T, trans="T")
        rests = ((np.sqrt(w) * part.product(residual)).T for part, w in pieces)
        rest = functools.reduce(stack_roots, rests, np.zeros((len(others), len(others))))
        root[rank : len(used), others] = rest
    return triangle_of(root)
