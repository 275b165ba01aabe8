"""Solving with a Gram matrix, and knowing when that cannot be trusted."""

from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from logitkit.typedefs import Array

# For a Gram summed in each precision: the least eigenvalue, at unit diagonal, that stands
# clear of rounding, and the least diagonal entry that stands clear of underflow.
_LIMITS: dict[Any, tuple[float, float]] = {np.float64: (1e-10, 1e-285), np.float32: (1e-5, 1e-25)}
_FEW = 100


class Cholesky:
    """The factor of a symmetric matrix. `exists` is False if it is not positive definite."""

    __slots__ = ("_factor", "_matrix", "exists")

    def __init__(self, matrix: Array) -> None:
        self._matrix = matrix
        self._factor, failed = lapack.dpotrf(matrix.T, 1)
        self.exists = not failed

    def solve(self, right: Array) -> Array:
        if right.ndim == 1 and len(right) > _FEW:  # twice as fast as LAPACK on one vector
            half = blas.dtrsv(self._factor, right, lower=1)
            return np.asarray(blas.dtrsv(self._factor, half, lower=1, trans=1, overwrite_x=1))
        solution: Array = lapack.dpotrs(self._factor, right, 1)[0]
        return solution

    def least_pivot(self) -> float:
        """The smallest share of a column's square that the earlier columns do not explain."""
        if not self.exists:
            return 0.0
        return float((self._factor.diagonal() ** 2 / self._matrix.diagonal()).min())

    def inverse(self) -> Array:
        lower = lapack.dpotri(self._factor, 1)[0]
        inverse: Array = lower + lower.T
        inverse.flat[:: len(lower) + 1] *= 0.5
        return inverse

    def root(self) -> Array:
        """An upper triangle R for which RᵀR is the matrix."""
        return np.asarray(self._factor.T)

    def inverse_root(self) -> Array:
        """A triangle R for which RᵀR is the inverse."""
        return np.asarray(lapack.dtrtri(self._factor, 1)[0])

    def log_determinant(self) -> float:
        return 2 * float(np.add.reduce(np.log(self._factor.diagonal())))

    def is_reliable(self, precision: Any = np.float64, diagonal: Array | None = None) -> bool:
        """Whether the matrix is far from singular, whatever the units of its columns."""
        least_eigenvalue, least_diagonal = _LIMITS[precision]
        diagonal = self._matrix.diagonal() if diagonal is None else diagonal
        if not (self.exists and min(diagonal.tolist()) > least_diagonal):
            return False
        unit = self._factor / np.sqrt(diagonal)[:, None]
        return bool(lapack.dpocon(unit, 1.0, "L")[0] > least_eigenvalue)


class BorderedCholesky:
    """For a matrix that is diagonal outside its `shared` rows and columns, as a factor's Gram is.

    The diagonal part is eliminated first, so the cost grows only in step with its size.
    """

    def __init__(self, columns: Array, diagonal: Array, shared: Array) -> None:
        """`columns` are the matrix's shared ones; `diagonal` is read only at the others."""
        self._shared, self._own = shared, np.delete(np.arange(len(columns)), shared)
        self._roots, corner = np.sqrt(diagonal[self._own]), columns[shared]
        self._border, self._diagonal = columns[self._own] / self._roots[:, None], corner.diagonal()
        self._rest = Cholesky(corner - self._border.T.dot(self._border))

    def solve(self, right: Array) -> Array:
        own, solution = right[self._own] / self._roots, np.empty_like(right)
        solution[self._shared] = rest = self._rest.solve(
            right[self._shared] - own.dot(self._border)
        )
        solution[self._own] = (own - self._border.dot(rest)) / self._roots
        return solution

    def is_reliable(self, precision: Any = np.float64) -> bool:
        is_clear = bool((self._roots**2 > _LIMITS[precision][1]).all())
        return is_clear and self._rest.is_reliable(precision, self._diagonal)
