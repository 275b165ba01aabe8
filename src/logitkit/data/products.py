"""Products with all rows at once, for curvatures and checks that need not be exact.

A large dense X is multiplied where it lies and centred afterwards, which can cost digits.
"""

import functools
import operator

import numpy as np

from logitkit.data.rows import Rows
from logitkit.data.threads import map_in_order
from logitkit.typedefs import Array


def rough_product(rows: Rows, coef: Array) -> Array:
    """Xθ, or a row of scores for each row of `coef`. It must not be written to."""
    if (last := rows.last_sweep) and np.array_equal(last[0], coef):
        return last[1]
    if (X := _as_it_lies(rows)) is None:
        parts = rows.reduce(lambda batch: [batch.X.product(coef)])
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
    slopes = coef[..., int(rows.intercept) :]
    constant = (coef[..., 0] if rows.intercept else 0.0) - slopes @ rows.centre
    slopes = slopes.astype(X.dtype)
    if spans := _column_spans(rows, X):
        pieces = map_in_order(lambda span: slopes[..., span].dot(X[:, span].T), spans)
        scores = functools.reduce(operator.add, pieces)
    else:
        pieces = map_in_order(lambda span: _times(X[span], slopes.T).T, rows.spans())
        scores = np.concatenate(list(pieces), axis=-1)
    return np.asarray(scores + np.asarray(constant)[..., None])


def rough_transposed_product(rows: Rows, per_row: Array) -> Array:
    """Xᵀr, or that for each row of `per_row`."""
    if (X := _as_it_lies(rows)) is None:
        return rows.reduce(lambda batch: batch.X.transposed_product(per_row[..., batch.rows]))
    total, per_row = per_row.sum(axis=-1, keepdims=True), per_row.astype(X.dtype, copy=False)
    if spans := _column_spans(rows, X):
        sums = np.concatenate(
            list(map_in_order(lambda span: per_row.dot(X[:, span]), spans)), axis=-1
        )
    else:
        pieces = map_in_order(lambda span: _times(per_row[..., span], X[span]), rows.spans())
        sums = functools.reduce(operator.add, pieces)
    if not rows.intercept:
        return np.asarray(sums - total * rows.centre)
    products = total * np.append(1.0, -rows.centre)
    products[..., 1:] += sums
    return np.asarray(products)


def _times(left: Array, right: Array) -> Array:
    """`dot` copies a strided matrix, and `@` holds the GIL if its result is short."""
    larger = left if left.size > right.size else right
    product: Array = left.dot(right) if larger.flags.forc else left @ right
    return product


def _as_it_lies(rows: Rows) -> Array | None:
    """X, if BLAS can read it and it has the digits to spare."""
    X = rows.X
    if not (rows.in_place and isinstance(X, np.ndarray) and X.dtype in (np.float64, np.float32)):
        return None
    if X.dtype == np.float64:
        return X
    spread = np.median(np.abs(X[:: len(X) // 8 + 1] - rows.centre), axis=0)
    return X if (np.abs(rows.centre) <= 1000 * spread).all() else None


def _column_spans(rows: Rows, X: Array) -> list[slice]:
    """A wide, column-major X is divided among the tasks by column; any other gives no spans."""
    if not (rows.n_columns > rows.n_rows and X.flags.f_contiguous):
        return []
    width = X.shape[1] // len(rows.spans()) + 1
    return [slice(first, first + width) for first in range(0, X.shape[1], width)]
