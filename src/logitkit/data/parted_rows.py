"""Rows that are never in one place: each of their parts is rows in memory, where it lies."""

import copy
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.data.parts import Parts
from logitkit.data.rows import COPY_CELLS, Batch, Rows
from logitkit.matrix import Matrix
from logitkit.matrix.dense import add_moments
from logitkit.typedefs import Array


class PartedRows(Rows):
    """Has no array with a value per row. `X` has no rows, and only shows the kind of matrix."""

    is_parted = True

    def __init__(
        self, parts: Parts[Any], as_rows: Callable[[Any], Rows], X: Matrix, n_rows: int,
        cells: int, centre: Array, intercept: bool, n_scores: int,
    ) -> None:  # fmt: skip
        self.parts, self._as_rows, self.X, self.n_rows = parts, as_rows, X, n_rows
        self.cells, self.centre, self.intercept, self.n_scores = cells, centre, intercept, n_scores
        self.n_columns, self.spare_bytes = X.shape[1] + intercept, parts.spare_bytes
        self.in_place, self.compiled, self._moments = False, cells * n_scores > COPY_CELLS, None

    def over_parts[Result](
        self,
        function: Callable[[Rows], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        as_rows = self._as_rows
        return self.parts.reduce(lambda part: function(as_rows(part)), combine)

    def reduce[Result](
        self,
        function: Callable[[Batch], Result],
        combine: Callable[[Result, Result], Result] = operator.add,
    ) -> Result:
        return self.over_parts(lambda part: part.reduce(function, combine), combine)

    def moments(self) -> Array:
        if self._moments is None:
            self._moments = self.over_parts(Rows.moments, add_moments)
        return self._moments

    def changed(self, function: Callable[[Rows], Rows]) -> PartedRows:
        """Nothing is stored: the function is applied again in each pass."""
        other, as_rows = copy.copy(self), self._as_rows
        other._as_rows, other._moments = lambda part: function(as_rows(part)), None
        return other

    def like(self, **changes: Any) -> PartedRows:
        assert changes.keys() <= {"centre", "intercept"}
        other = self.changed(lambda part: part.like(**changes))
        vars(other).update(changes)
        other.n_columns = self.X.shape[1] + other.intercept
        return other

    def with_columns(self, chosen: Array) -> PartedRows:
        other = self.changed(lambda part: part.with_columns(chosen))
        other.X, other.centre = self._columns_of_x(chosen), self.centre[chosen]
        other.n_columns = len(chosen) + self.intercept
        other.cells = min(self.cells, self.n_rows * other.n_columns)
        return other

    def on(self, parts: Parts[Any]) -> PartedRows:
        """The same rows, from parts that were read again with other `groups`."""
        other = copy.copy(self)
        other.parts = parts
        return other

    def gathered[Result](
        self, function: Callable[[Rows], Result], join: Callable[[list[Result]], Rows]
    ) -> Rows:
        """Dense rows made of something from each part, in one place."""
        as_rows = self._as_rows
        parts = self.parts.gathered(lambda part: function(as_rows(part)), join)
        shape = operator.attrgetter("n_rows", "cells", "centre", "inflation")
        n_rows, cells, centre, inflation = parts.reduce(shape)
        X = np.empty((0, self.X.shape[1]))
        rows = PartedRows(
            parts, lambda part: part, X, n_rows, cells, centre, self.intercept, self.n_scores
        )
        rows.inflation = inflation
        return rows

    def __copy__(self) -> PartedRows:
        other = object.__new__(PartedRows)
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """A function that is sent to the parts may refer to these rows, for their shape only."""
        return vars(self) | {"parts": None, "_as_rows": None}
