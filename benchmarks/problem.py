"""A problem, and its objective computed without logitkit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import logsumexp


@dataclass(frozen=True)
class Problem:
    """Coefficients are passed around intercept first, with a row per class or per alpha."""

    X: object  # an array, a CSR matrix or a data frame
    y: np.ndarray  # 0, 1, ...
    C: float = np.inf
    l1_ratio: float = 0.0
    grid: np.ndarray | None = None  # a path's alphas, instead of C
    folds: object = None  # a scikit-learn splitter

    @property
    def alphas(self):
        """The weights of the penalty beside the mean loss."""
        return np.array([1 / (self.C * len(self.y))]) if self.grid is None else self.grid

    @property
    def classes(self):
        return int(self.y.max()) + 1

    @property
    def is_frame(self):
        return hasattr(self.X, "columns")  # adelie's environment need not have pandas

    def matrix(self):
        """X, with a frame's categories as one sparse column per level, in the frame's order."""
        if not self.is_frame:
            return self.X
        n, p = self.X.shape
        values, indices, width = np.ones((n, p)), np.empty((n, p), np.int32), 0
        for j, (_, column) in enumerate(self.X.items()):
            if column.dtype == "category":
                indices[:, j] = column.cat.codes.to_numpy(np.int32) + width
                width += len(column.cat.categories)
            else:
                values[:, j], indices[:, j] = column, width
                width += 1
        starts = np.arange(0, n * p + 1, p)
        return sparse.csr_matrix((values.ravel(), indices.ravel(), starts), shape=(n, width))

    def objective(self, coef):
        """The mean loss plus the penalty: one value, or one per alpha."""
        coef = np.atleast_2d(coef)
        slopes = coef[:, 1:]
        z = self.matrix() @ slopes.T + coef[:, 0]
        penalty = self.l1_ratio * np.abs(slopes) + (1 - self.l1_ratio) / 2 * slopes**2
        if self.classes == 2:
            return log_loss(z, self.y) + self.alphas * penalty.sum(axis=1)
        loss = np.mean(logsumexp(z, axis=1) - z[np.arange(len(z)), self.y])
        return loss + self.alphas * penalty.sum()

    def miniature(self):
        """A problem of the same types, on which a library can import and compile."""
        rows = slice(None, None, max(1, len(self.y) // 500))
        X = self.X.iloc[rows, :5] if self.is_frame else self.X[rows, :5]
        X = np.copy(X, order="K") if isinstance(X, np.ndarray) else X
        grid = None if self.grid is None else self.grid[-2:]
        return replace(self, X=X, y=self.y[rows].copy(), grid=grid)

    def memory_limit(self):
        """The bytes that a fit may take beyond X. A sparse or wide one is allowed no Hessian."""
        X = self.X
        if sparse.issparse(X):
            return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes + 100e6
        size = X.memory_usage().sum() if self.is_frame else X.nbytes
        terms = (self.matrix().shape[1] + 1) * (1 if self.classes == 2 else self.classes)
        return size / 4 + (8 * terms**2 if terms <= len(X) else 0) + 100e6


def log_loss(z, y):
    """The mean binary loss of each column of scores."""
    return np.mean(np.logaddexp(0, z) - y[:, None] * z, axis=0)


def stack(intercepts, slopes):
    return np.column_stack([np.ravel(intercepts), np.atleast_2d(slopes)])


def coefficients(estimator):
    return stack(estimator.intercept_, estimator.coef_)
