"""The rows of a data set by column, for coordinate descent. Columns are copied as needed."""

import numpy as np

from logitkit.data.rows import Rows
from logitkit.data.threads import map_in_order
from logitkit.matrix import sparse_kernels
from logitkit.matrix.device import DeviceMatrix
from logitkit.typedefs import Array


class ColumnStore:
    """Columns are counted as in X, and come centred."""

    def __init__(self, rows: Rows) -> None:
        self._rows, X = rows, rows.X
        assert not isinstance(X, DeviceMatrix)
        self._parts = [] if isinstance(X, np.ndarray) else [(s.start, X[s]) for s in rows.spans()]
        self._starts, self._used = np.full(X.shape[1], -1), 0
        self._indices, self._values = np.empty(0, np.uint32), np.empty(0)
        if isinstance(X, np.ndarray):
            self.sizes = np.full(X.shape[1], rows.n_rows)
            self._dense, self._dense_at = X, np.arange(X.shape[1])
        elif X.transposed is not None and X.transposed.has_canonical_format:
            starts, self._indices, self._values = sparse_kernels.entries(X.transposed)
            self._starts, self.sizes = starts[:-1].astype(np.intp), np.diff(X.transposed.indptr)
        else:
            counts = map_in_order(lambda part: sparse_kernels.count_entries(part[1]), self._parts)
            self._counts = np.array(list(counts))
            self._dense, self._dense_at = X.dense.values, X.dense_at
            self.sizes = self._counts.sum(axis=0)
            self.sizes[X.dense_at] = rows.n_rows

    def get(self, chosen: Array) -> tuple[Array, ...]:
        """Where each chosen column starts and stops among the row numbers and values."""
        if len(new := np.unique(chosen[self._starts[chosen] < 0])):
            absent = np.flatnonzero(self._starts < 0)
            # Finding even a few sparse columns takes a pass, so it is not worth leaving few.
            is_most = self._parts and 3 * self.sizes[new].sum() > self.sizes[absent].sum()
            self._copy(absent if is_most else new)
        starts = self._starts[chosen]
        stops = starts + self.sizes[chosen]
        return (
            starts.astype(np.uint64),
            stops.astype(np.uint64),
            *sparse_kernels.read_only(self._indices, self._values),
        )

    def _copy(self, new: Array) -> None:
        ends, n_rows = self._used + np.cumsum(self.sizes[new]), self._rows.n_rows
        if ends[-1] > len(self._values):
            # Pages that are never written take no memory, so a sparse X is given room at once.
            room = self.sizes.sum() if self._parts else min(2 * ends[-1], self.sizes.sum())
            indices, values = np.zeros(room, np.uint32), np.zeros(room)
            indices[: self._used], values[: self._used] = (
                old[: self._used] for old in (self._indices, self._values)
            )
            self._indices, self._values = indices, values
        self._starts[new], self._used = ends - self.sizes[new], int(ends[-1])
        for j, slot in zip(
            *np.intersect1d(self._dense_at, new, return_indices=True)[:2], strict=True
        ):
            span = slice(self._starts[j], self._starts[j] + n_rows)
            self._indices[span] = np.arange(n_rows)
            self._values[span] = self._dense[:, slot] - self._rows.centre[j]
        if self._parts:
            counts = self._counts[:, new]
            cursors = np.full(self._counts.shape, -1)
            cursors[:, new] = self._starts[new] + np.cumsum(counts, axis=0) - counts

            def scatter(k: int) -> None:
                first, part = self._parts[k]
                sparse_kernels.scatter(part, first, cursors[k], self._indices, self._values)

            list(map_in_order(scatter, range(len(self._parts))))
