"""The Gram root of all rows."""

from collections.abc import Callable

import numpy as np

from logitkit.data.rows import Batch, Rows
from logitkit.matrix.cholesky import Cholesky
from logitkit.matrix.dense import stack_roots
from logitkit.typedefs import Array


def gram_root(rows: Rows, weights: Callable[[Batch], Array]) -> Array:
    """A square triangle R with RᵀR = Xᵀ diag(weights) X, whose rank is that of the rows.

    Cholesky's factor will do if the columns that are not empty are clearly independent.
    """
    size = rows.n_columns
    root = np.zeros((size, size))
    if not rows.is_small and size < rows.n_rows:
        gram = rows.reduce(lambda batch: batch.X.gram(weights(batch)))
        used = np.flatnonzero(gram.diagonal())
        factor = Cholesky(gram[used][:, used]) if len(used) else None
        if factor and factor.is_reliable() and not _has_underflowed(rows, weights, used):
            root[np.ix_(used, used)] = factor.root()
            return root
    triangle = rows.reduce(lambda batch: batch.X.gram_root(weights(batch)), stack_roots)
    root[: len(triangle)] = triangle
    return root


def _has_underflowed(rows: Rows, weights: Callable[[Batch], Array], used: Array) -> bool:
    if len(used) == rows.n_columns:
        return False
    sizes = rows.reduce(lambda batch: batch.X.absolute().transposed_product(weights(batch)))
    return bool(np.count_nonzero(sizes) > len(used))
