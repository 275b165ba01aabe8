"""A start for a ridge problem that has far more columns than rows.

Its solution is a combination of the rows, so it is also that of a problem with no more columns
than rows. Squaring X to find those columns loses digits, which is why this is only a start.
"""

import functools
import operator
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from logitkit.data.products import rough_transposed_product
from logitkit.data.rows import Rows
from logitkit.data.threads import map_in_order
from logitkit.errors import ConvergenceError, NonFiniteError
from logitkit.fitting.optimum import find_optimum
from logitkit.loss import Loss
from logitkit.matrix.device import DeviceMatrix
from logitkit.solvers.loop import State
from logitkit.typedefs import Array

_MOST_DENSE_ROWS, _MOST_SPARSE_ROWS = 2000, 500
_TILE_COLUMNS = 1024


def suits_row_space(loss: Loss) -> bool:
    rows = loss.rows
    most = _MOST_DENSE_ROWS if isinstance(rows.X, np.ndarray) else _MOST_SPARSE_ROWS
    if rows.is_small or rows.is_parted or rows.on_device:
        return False
    is_wide = rows.n_rows <= min(most, rows.n_columns / 3)
    return is_wide and loss.ridge is not None and bool(loss.ridge[int(rows.intercept) :].all())


class RowSpace:
    def __init__(self, loss: Loss, null: State) -> None:
        """`null` has centred coefficients."""
        rows, skip = loss.rows, int(loss.rows.intercept)
        assert loss.ridge is not None
        self._loss, self._inverse = loss, 1 / loss.ridge[skip:]
        products = _row_products(rows, np.sqrt(self._inverse))
        if not np.isfinite(products).all():
            raise NonFiniteError
        factor, order, rank, _ = lapack.dpstrf(products, lower=1)
        self._pivots, factor = order[:rank] - 1, np.tril(factor)[:, :rank]
        self._triangle = factor[:rank]
        narrow = rows.like(X=factor[np.argsort(order)], centre=np.zeros(rank))
        self._narrow = replace(loss, rows=narrow, ridge=np.append(np.zeros(skip), np.ones(rank)))
        self._last = State(loss.coded(null.theta[..., : skip + rank]), null.loss)

    def start(self, strength: float) -> State | None:
        """For the loss with its ridge multiplied by `strength`."""
        rows, skip = self._loss.rows, int(self._loss.rows.intercept)
        if not len(self._pivots):
            return None
        assert self._narrow.ridge is not None
        narrow = replace(self._narrow, ridge=strength * self._narrow.ridge)
        try:
            found = find_optimum(narrow, self._last, lambda: [""] * narrow.rows.n_columns, 0)
        except ConvergenceError:
            return None
        coef = found.loss.centred(found.solution.theta)
        self._last = State(narrow.coded(coef), found.solution.loss)
        per_row = np.zeros((*coef.shape[:-1], rows.n_rows))
        per_row[..., self._pivots] = solve_triangular(self._triangle.T, coef[..., skip:].T).T
        wide = rough_transposed_product(rows, per_row)
        wide[..., :skip] = coef[..., :skip]
        wide[..., skip:] *= self._inverse
        return State(self._loss.coded(wide), found.solution.loss)


def _row_products(rows: Rows, scales: Array) -> Array:
    """ZZᵀ, where Z is the centred X with its columns multiplied by `scales`."""
    X = rows.X
    assert not isinstance(X, DeviceMatrix)
    dense, at = (
        (X, np.arange(X.shape[1])) if isinstance(X, np.ndarray) else (X.dense.values, X.dense_at)
    )

    def of_tile(first: int) -> Array:
        tile = slice(first, first + _TILE_COLUMNS)
        scaled = dense[:, tile] - rows.centre[at[tile]]
        scaled *= scales[at[tile]]
        return np.asarray(scaled.dot(scaled.T))

    tiles = map_in_order(of_tile, range(0, len(at), _TILE_COLUMNS))
    products = functools.reduce(operator.iadd, tiles, np.zeros((len(X), len(X))))
    if not isinstance(X, np.ndarray):
        entries = X.csr.multiply(scales).tocsr()
        products += (entries @ entries.T).toarray()
    return products
