"""One batch of a dense design."""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from logitkit.typedefs import Array

# Up to this width NumPy's loops along a row are too short to be fast.
_NARROW = 24
TINY_PRODUCT = 1_000_000


class Dense:
    """Rows of the design, small enough to stay in cache. Results are always float64."""

    __slots__ = ("_is_scratch", "_single", "values")

    def __init__(self, values: Array, is_scratch: bool = False) -> None:
        """If `is_scratch`, `gram` may spoil the values."""
        self.values, self._is_scratch = values, is_scratch
        self._single = values.dtype == np.float32

    @classmethod
    def centred(
        cls, raw: Array, centre: Array, intercept: bool, dtype: Any, by_column: bool = False,
        scratch: Array | None = None,
    ) -> Dense:  # fmt: skip
        """A copy of `raw - centre`, after a column of ones if there is an intercept."""
        n, p = raw.shape
        by_column |= p <= _NARROW or abs(raw.strides[0]) < abs(raw.strides[1])
        values: Array = np.ndarray(
            (n, p + intercept), dtype, scratch, order="F" if by_column else "C"
        )
        if intercept:
            values[:, 0] = 1.0
        if raw.dtype == dtype == np.float32 and (centre.astype(dtype) == centre).all():
            centre = centre.astype(dtype)  # the same difference, without two conversions
        np.subtract(raw, centre, out=values[:, int(intercept) :], casting="unsafe")
        return cls(values, scratch is not None)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Array) -> Dense:
        return Dense(self.values[rows])

    def columns(self, chosen: Array) -> Dense:
        return Dense(self.values[:, chosen])

    def scaled(self, factors: Array, which: Array) -> Dense:
        """Column j multiplied, row by row, by factors[which[j]]."""
        return Dense(self.values * factors.astype(self.values.dtype, copy=False)[which].T)

    def absolute(self) -> Dense:
        return Dense(np.abs(self.values))

    def product(self, coef: Array) -> Array:
        """X θ, or a row of scores for each row of `coef`."""
        if self._single:
            return np.asarray(coef.astype(np.float32).dot(self.values.T), np.float64)
        scores: Array = coef.dot(self.values.T)
        return scores

    def transposed_product(self, per_row: Array) -> Array:
        """Xᵀ r, or that for each row of `per_row`."""
        if self._single:
            return np.asarray(per_row.astype(np.float32).dot(self.values), np.float64)
        sums: Array = per_row.dot(self.values)
        return sums

    def gram(self, weights: Array, basis: Array | None = None) -> Array:
        """Xᵀ diag(weights) X, of the columns X @ basis if a basis is given."""
        values = self.values
        # On a tiny batch BLAS's general product beats its symmetric one, and needs no root.
        if basis is None and not self._single and values.size * values.shape[1] <= TINY_PRODUCT:
            gram: Array = (values.T * weights).dot(values)
            return gram
        scaled = self._weighted(weights, basis)
        return np.asarray(scaled.T.dot(scaled), np.float64)

    def grams(self, weights: Array, basis: Array | None = None) -> Array:
        """`gram` for each row of `weights`."""
        values = self.values if basis is None else self.values.dot(basis)
        p = values.shape[1]
        if len(weights) < 8 or p > 4 * len(weights):
            return np.array([Dense(values).gram(row) for row in weights])
        # With many of them, it pays to multiply each pair of columns once.
        grams, columns = np.empty((len(weights), p, p)), np.ascontiguousarray(values.T)
        for j in range(p):
            grams[:, j, j:] = grams[:, j:, j] = weights.dot((columns[j:] * columns[j]).T)
        return grams

    def gram_root(self, weights: Array) -> Array:
        """A triangle R with RᵀR = gram(weights). It keeps the digits that the Gram squares away."""
        return triangle_of(self._weighted(weights, None))

    def moments(self, weights: Array) -> Array:
        """For each column: Σ weights · x, Σ weights · x², and the largest |x|."""
        values = self.values
        squares = np.square(values, dtype=np.float64)
        return np.array([weights.dot(values), weights.dot(squares), np.sqrt(squares.max(axis=0))])

    def count_nonzero(self) -> Array:
        """In each column."""
        counts: Array = (self.values != 0).sum(axis=0, dtype=np.int32)
        return counts

    def _weighted(self, weights: Array, basis: Array | None) -> Array:
        # The basis is applied before squaring, or it could not repair the conditioning.
        values = self.values if basis is None else self.values.dot(basis)
        root = np.sqrt(weights).astype(np.float32 if self._single else np.float64, copy=False)
        scaled: Array = np.multiply(values, root[:, None], out=values if self._is_scratch else None)
        return scaled


def stack_roots(first: Array, second: Array) -> Array:
    """The Gram root of two batches together."""
    if len(first) == first.shape[1]:
        return extended_root(first, second)
    return triangle_of(np.vstack([first, second]))


def extended_root(triangle: Array, rows: Array) -> Array:
    """The root of a square triangle with more rows below it."""
    if not rows.size:
        return triangle
    return np.asarray(lapack.dtpqrt(0, min(len(triangle), 32), triangle, rows)[0])


def triangle_of(values: Array) -> Array:
    return np.asarray(np.linalg.qr(values, mode="r"))


def add_moments(first: Array, second: Array) -> Array:
    """The moments of two batches together."""
    return np.array([*(first[:2] + second[:2]), np.maximum(first[2], second[2])])


def can_sweep(raw: Array) -> bool:
    """Whether the compiled kernels can read `raw` where it lies."""
    return (
        (raw.dtype in (np.float64, np.float32) or (raw.dtype.kind in "iu" and raw.dtype.isnative))
        and raw.flags.aligned
        and min(raw.strides) == raw.itemsize
    )
