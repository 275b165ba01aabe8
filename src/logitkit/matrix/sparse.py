"""A design whose columns are mostly zeros: a sparse matrix, or categorical codes.

Codes are the column indices of a matrix with one entry per row and factor, so the two share
everything. Columns that need centring lie in a dense block beside the rest. Indices may be
unsorted or repeated, since putting them in order can take longer than a whole fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.matrix.dense import Dense
from logitkit.matrix.gram_root import root_from_gram
from logitkit.typedefs import Array


@dataclass(frozen=True)
class Sparse:
    """Has the operations of `Dense`. They run on SciPy unless `compiled`."""

    starts: Array  # where each row's entries begin, and where the last row's end
    indices: Array
    data: Array
    n_columns: int
    dense: Dense
    dense_at: Array  # the columns that `dense` holds, which have no entries
    shift: int = 0  # 1 if an intercept comes before the column that has index 0
    compiled: bool = False
    exclusive: range = range(0)  # indices of which no row has more than one: a factor's
    transposed: Any = None  # the same entries by column, if the user's matrix was stored so

    @classmethod
    def of(cls, csr: Any, dense: Array | None = None, dense_at: Array | None = None) -> Sparse:
        if dense is None or dense_at is None:
            dense, dense_at = np.empty((csr.shape[0], 0)), np.empty(0, np.intp)
        return cls(csr.indptr, csr.indices, csr.data, csr.shape[1], Dense(dense), dense_at)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.n_columns

    @property
    def size(self) -> int:
        """The number of stored values."""
        return int(self.starts[-1]) - int(self.starts[0]) + self.dense.values.size

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def csr(self) -> Any:
        """The entries, without the dense block or the shift."""
        span = slice(self.starts[0], self.starts[-1])
        parts = (self.data[span], self.indices[span], self.starts - self.starts[0])
        return sparse.csr_array(parts, shape=(len(self), self.n_columns - self.shift))

    def __getitem__(self, rows: slice | Array) -> Sparse:
        """Some rows. A slice of them is not copied."""
        dense = Dense(self.dense.values[rows])
        if isinstance(rows, slice):
            first, stop, _ = rows.indices(len(self))
            return replace(self, starts=self.starts[first : stop + 1], dense=dense, transposed=None)
        return replace(self._with(self.csr[rows]), dense=dense)

    def columns(self, chosen: Array) -> Sparse:
        """A copy of some columns, in any order."""
        slot = np.full(self.n_columns, -1)
        slot[self.dense_at] = np.arange(len(self.dense_at))
        dense_at = np.flatnonzero(slot[chosen] >= 0)
        entries_at = np.flatnonzero(slot[chosen] < 0)
        csr = self.csr[:, chosen[entries_at] - self.shift]
        indices = entries_at.astype(csr.indices.dtype)[csr.indices]
        dense = self.dense.columns(slot[chosen[dense_at]])
        return Sparse(csr.indptr, indices, csr.data, len(chosen), dense, dense_at, 0, self.compiled)

    def toarray(self) -> Array:
        values: Array = self.csr.astype(np.float64).toarray()
        values[:, self.dense_at] = self.dense.values
        return values

    def used_columns(self) -> Array:
        """Which columns hold anything."""
        used = np.zeros(self.n_columns, bool)
        used[self.dense_at] = used[self.shift :][self.csr.indices] = True
        return used

    def centred(self, centre: Array, intercept: bool, compiled: bool) -> Sparse:
        """As `Dense.centred`. Only the dense block may have a centre."""
        dense = Dense.centred(self.dense.values, centre[self.dense_at], intercept, np.float64, True)
        at = np.concatenate([np.zeros(int(intercept), np.intp), self.dense_at + intercept])
        return replace(
            self, n_columns=self.n_columns + intercept, dense=dense, dense_at=at,
            shift=int(intercept), compiled=compiled,
        )  # fmt: skip

    def scaled(self, factors: Array, which: Array) -> Sparse:
        rows = np.repeat(np.arange(len(self)), np.diff(self.starts))
        csr = self.csr
        data = csr.data * factors[which[csr.indices + self.shift], rows]
        dense = self.dense.scaled(factors, which[self.dense_at])
        return replace(self._with(csr), data=data, dense=dense)

    def absolute(self) -> Sparse:
        return replace(self, data=np.abs(self.data), dense=self.dense.absolute(), transposed=None)

    def product(self, coef: Array) -> Array:
        scores = self.dense.product(coef[..., self.dense_at])
        slopes = coef[..., self.shift :]
        if self.compiled:
            _kernels().add_product(self, slopes, scores)
        else:
            scores += (self.csr @ slopes.T).T
        return scores

    def transposed_product(self, per_row: Array) -> Array:
        if self.compiled:
            sums: Array = _kernels().transposed_product(self, per_row)
        else:
            sums = np.zeros((*per_row.shape[:-1], self.n_columns))
            sums[..., self.shift :] = (self._csr_t @ per_row.T).T
        sums[..., self.dense_at] = self.dense.transposed_product(per_row)
        return sums

    def moments(self, weights: Array) -> Array:
        moments = np.zeros((3, self.n_columns))
        if self.compiled:
            moments[:, self.shift :] = _kernels().moments(self, weights)
        elif self.csr.nnz:
            csc = self.csr.tocsc().astype(np.float64)
            csc.sum_duplicates()
            largest = np.ravel(abs(csc).max(axis=0).toarray())
            moments[:, self.shift :] = weights @ csc, weights @ csc.power(2), largest
        moments[:, self.dense_at] = self.dense.moments(weights)
        return moments

    def gram(self, weights: Array, basis: Array | None = None) -> Array:
        if basis is not None:
            root = self.gram_root(weights) @ basis
            return np.asarray(root.T @ root)
        sums, shared = self.bordered_gram(weights), self.shared_columns()
        gram = np.diag(sums[:, -1])
        gram[:, shared], gram[shared] = sums[:, :-1], sums[:, :-1].T
        return gram

    def shared_columns(self) -> Array:
        """All but the exclusive ones, with the dense block first."""
        is_other = np.ones(self.n_columns, bool)
        is_other[self.dense_at] = False
        is_other[self.shift :][self.exclusive.start : self.exclusive.stop] = False
        return np.concatenate([self.dense_at, np.flatnonzero(is_other)])

    def bordered_gram(self, weights: Array) -> Array:
        """The Gram's shared columns, then one that holds its diagonal at the exclusive ones."""
        if self.compiled:
            return np.asarray(_kernels().bordered_gram(self, weights))
        shared, width = self.shared_columns(), len(self.dense_at)
        among = self._csr_t @ (sparse.diags_array(weights) @ self.csr)
        sums = np.zeros((self.n_columns, len(shared) + 1))
        sums[self.shift :, -1] = among.diagonal()
        sums[self.shift :, width:-1] = among[:, shared[width:] - self.shift].toarray()
        sums[:, :width] = self.transposed_product(self.dense.values.T * weights).T
        sums[self.dense_at, :-1] = sums[shared, :width].T
        return sums

    def grams(self, weights: Array, basis: Array | None = None) -> Array:
        return np.array([self.gram(row, basis) for row in weights])

    def gram_root(self, weights: Array) -> Array:
        return root_from_gram(self, weights)

    @cached_property
    def _csr_t(self) -> Any:
        return self.csr.T

    def _with(self, csr: Any) -> Sparse:
        return replace(self, starts=csr.indptr, indices=csr.indices, data=csr.data, transposed=None)


def _kernels() -> Any:
    from logitkit.matrix import sparse_kernels

    return sparse_kernels
