"""svmlight files: a label `y`, and sparse features that are named `x` and their index."""

import re
import warnings
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.design.limits import MAX_SVMLIGHT_INDEX
from logitkit.design.tables import Table
from logitkit.errors import FileError, InputError, LogitkitWarning, counted, first_line, listed

_FEATURE = re.compile(r"x(0|[1-9]\d{0,8})")


class SparseTable(Table):
    """Column j of `entries` is the feature with index j, whether a file counts from 0 or 1."""

    def __init__(self, entries: Any, labels: Any) -> None:
        self.entries, self.labels = entries, labels
        self._first = int(not (entries.indices == 0).any())
        super().__init__(["y"], len(labels), lambda _: labels)
        self.names += [f"x{j}" for j in range(self._first, entries.shape[1])]
        self.features = self.names

    def has(self, name: str) -> bool:
        """A feature that no line mentions is zero."""
        return name == "y" or _FEATURE.fullmatch(name) is not None

    def matrix(self, names: Sequence[str] | None, n_columns: int) -> Any:
        """The features of a model, in its order. Without `names` they are its first columns."""
        from scipy import sparse

        if names is None:
            if self._first and self.entries.shape[1] != n_columns + 1:
                raise InputError(
                    "The model was fitted on a matrix, so it cannot tell whether this file counts "
                    "features from 0 or from 1. Pass a matrix, or fit on an svmlight file."
                )
            wanted = np.arange(n_columns) + self._first
        elif list(names) == self.names[1:]:  # spares parsing millions of names
            wanted = np.arange(self._first, self.entries.shape[1])
        elif others := [name for name in names if not _FEATURE.fullmatch(name)]:
            raise InputError(f"An svmlight file has only y, x1, x2, ..., and no {listed(others)}.")
        else:
            wanted = np.array([int(name[1:]) for name in names], np.intp)
        width = max(self.entries.shape[1], int(wanted.max(initial=0)) + 1)
        parts = (self.entries.data, self.entries.indices, self.entries.indptr)
        X = sparse.csr_array(parts, shape=(self.n_rows, width))[:, wanted]
        if unknown := self.entries.nnz - X.nnz:
            message = f"Ignored {counted(unknown, 'value')} of features that the model lacks."
            warnings.warn(message, LogitkitWarning, stacklevel=2)
        return X

    def _values(self, name: str) -> Any:
        self.require([name])
        if name == "y":
            return self.labels
        j = int(name[1:])
        return self.entries[:, j : j + 1].sum(axis=1)


def read_svmlight(paths: Sequence[str]) -> SparseTable:
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    matrices, labels = [], []
    for path in paths:
        try:
            X, y = load_svmlight_file(path, zero_based=True)
        except (ValueError, OverflowError, OSError, EOFError, zlib.error) as error:
            raise FileError(
                f"{path} cannot be read as svmlight, whose lines are like '1 3:0.5 12:2': "
                f"{first_line(error)}"
            ) from error
        if not len(y):
            raise FileError(f"{path} is empty.")
        if X.shape[1] > MAX_SVMLIGHT_INDEX + 1:
            raise FileError(
                f"{path} has the index {X.shape[1] - 1:,}; the limit is {MAX_SVMLIGHT_INDEX:,}."
            )
        matrices.append(X)
        labels.append(y)
    for X in matrices:
        X.resize(X.shape[0], max(other.shape[1] for other in matrices))
    return SparseTable(sparse.csr_array(sparse.vstack(matrices)), np.concatenate(labels))
