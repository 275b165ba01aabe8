"""One compiled pass over all rows: scores, a function of them, and the transposed product."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from logitkit.data.rows import Rows, add_each, part_of
from logitkit.typedefs import Array

if TYPE_CHECKING:
    from logitkit.matrix.sparse import Sparse


def sweep(
    rows: Rows, coef: Array, row_function: Any, weights: Array | None, offset: Array | None
) -> tuple[float, Array]:
    """The sum of a compiled row function of the scores, and Xᵀ times its residuals."""
    X, skip = rows.X, int(rows.intercept)

    def per_row(span: slice) -> tuple[Array, Array | None, Array | None]:
        return rows.y[span], part_of(weights, span), part_of(offset, span)

    def of_sparse(span: slice) -> tuple[float, Array]:
        from logitkit.matrix import sparse_kernels

        # A part's batch would have to be copied again in every pass.
        if rows.place:
            constant = float(coef[0]) if skip else 0.0
            model = (cast("Sparse", X), rows.centre, coef[skip:], constant)
        else:
            model = (cast("Sparse", rows.batch(span).X), np.zeros(len(coef)), coef, 0.0)
        total, sums = sparse_kernels.sweep(*model, row_function, *per_row(span), products[span])
        return total, sums[len(sums) - len(coef) :]

    def of_dense(span: slice) -> tuple[float, Array]:
        from logitkit.matrix import class_sweep, dense_sweep

        constant = coef[..., 0] if skip else np.zeros(coef.shape[:-1])
        model = (cast("Array", X[span]), rows.centre, np.array(coef[..., skip:]), constant)
        if coef.ndim == 1:
            total, sums = dense_sweep.sweep(*model, row_function, *per_row(span))
        else:
            total, sums = class_sweep.sweep(*model, row_function, *per_row(span)[:2])
        return total, sums[..., 1 - skip :]

    if isinstance(X, np.ndarray):
        return cast("tuple[float, Array]", rows.over_tasks(of_dense, add_each))
    products = np.empty(rows.n_rows)
    result: tuple[float, Array] = rows.over_tasks(of_sparse, add_each)
    rows.last_sweep = (coef.copy(), products)
    return result
