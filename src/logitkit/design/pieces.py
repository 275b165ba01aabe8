"""A design whose rows are never in one place."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from logitkit.data.parted_rows import PartedRows
from logitkit.data.parts import Parts
from logitkit.data.rows import Place, Rows
from logitkit.design.checksums import RowChecksums
from logitkit.design.columns import Column
from logitkit.matrix import Matrix
from logitkit.typedefs import Array


class Piece(NamedTuple):
    """Some of the rows; at least one. The fields are those of `Design` and `Response`."""

    number: int
    X: Matrix
    y: Array
    weights: Array | None
    trials: Array | None
    offset: Array | None
    groups: Array | None  # hashed

    def rows(self, centre: Array, cells: int, **shape: Any) -> Rows:
        return Rows(
            self.X, self.y, self.weights, self.offset, centre, trials=self.trials,
            groups=self.groups, place=Place(self.number, cells), **shape,
        )  # fmt: skip


class Lot(NamedTuple):
    """Some of the rows, before a formula is applied to them."""

    data: dict[str, Column] | Matrix
    y: Array
    weights: Array | None
    offset: Array | None


@dataclass(frozen=True)
class Pieces:
    parts: Parts[Piece]
    n_rows: int
    cells: int
    typical_row: Array
    checksums: RowChecksums | None  # if the rows are the user's
    # The same pieces, with their groups from this column or array.
    regrouped: Callable[[Any], Parts[Piece]]
    variables: Callable[[], Parts[Lot]] | None = None  # reads a formula's variables again

    def rows(self, X: Matrix, intercept: bool, n_scores: int, may_compile: bool) -> PartedRows:
        """`X` is the design's, which has no rows."""
        centre, cells = self.typical_row * intercept, self.cells + self.n_rows * intercept
        as_rows = partial(
            Piece.rows, centre=centre, cells=cells, intercept=intercept, n_scores=n_scores,
            may_compile=may_compile,
        )  # fmt: skip
        rows = PartedRows(self.parts, as_rows, X, self.n_rows, cells, centre, intercept, n_scores)
        rows.compiled &= may_compile
        return rows
