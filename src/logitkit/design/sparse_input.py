"""A user's sparse matrix, in any of SciPy's formats. A CSR matrix of floats is not copied."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.errors import InputError
from logitkit.matrix.sparse import Sparse
from logitkit.typedefs import Array

_PROBE_ROWS = 15
# A column this many of its deviations from zero, such as a year, loses digits unless centred.
_FAR_FROM_ZERO = 10


def read_sparse(X: Any, n_columns: int = 1) -> Sparse:
    """A vector is one row, unless a single column is expected."""
    if type(X).__module__.startswith("cupyx"):
        raise InputError("CuPy's sparse matrices are not supported. Pass X.get() or X.toarray().")
    if X.dtype.kind not in "biuf" or X.ndim > 2:
        raise InputError(f"X must be a matrix of real numbers, not {X.dtype} of shape {X.shape}.")
    if X.ndim == 1:
        X = X.reshape((-1, 1) if n_columns == 1 else (1, -1))
    if X.dtype == bool:  # repeated entries are still only True
        X = X.tocoo().tocsr()
    own = _wrapped(X if X.format == "csc" else X.tocsr())
    return replace(Sparse.of(own.tocsr()), transposed=own if own.format == "csc" else None)


def with_dense_block(X: Sparse) -> Sparse:
    """Moves the columns that need centring out of the entries."""
    probe = X.csr[np.arange(0, len(X), max(len(X) // _PROBE_ROWS, 1))]
    probe.sum_duplicates()
    columns, counts = np.unique(probe.indices, return_counts=True)
    columns = columns[counts > probe.shape[0] // 2]
    if not len(columns):
        return X
    low, middle, high = np.percentile(probe[:, columns].toarray(), [10, 50, 90], axis=0)
    columns = columns[np.abs(middle) > _FAR_FROM_ZERO * (high - low)]
    if not len(columns):
        return X
    stays = ~np.isin(X.indices, columns, kind="table")
    starts = np.append(0, np.cumsum(stays, dtype=X.starts.dtype))[X.starts].astype(X.starts.dtype)
    rest = sparse.csr_array((X.data[stays], X.indices[stays], starts), shape=X.shape)
    return Sparse.of(rest, X.csr[:, columns].toarray(order="F"), columns.astype(np.intp))


def _wrapped(X: Any) -> Any:
    """The same arrays in a matrix of our own, since SciPy's methods write to their matrix."""
    kind, width = (
        (sparse.csc_array, X.shape[0]) if X.format == "csc" else (sparse.csr_array, X.shape[1])
    )
    precision = np.float32 if X.dtype == np.float32 else np.float64
    parts = (
        np.ascontiguousarray(X.data, precision),
        *map(np.ascontiguousarray, (X.indices, X.indptr)),
    )
    own = kind(parts, shape=X.shape)
    # The compiled loops trust the indices.
    indices: Array = own.indices.view(f"u{own.indices.itemsize}")
    if (len(indices) and indices.max() >= width) or (np.diff(own.indptr) < 0).any():
        raise InputError("The sparse matrix is damaged: an index is out of range.")
    return own
