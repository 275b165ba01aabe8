"""Data that is read a piece at a time, and what is common to its sources."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any

from logitkit.errors import InputError, LogitkitWarning, numbered

if TYPE_CHECKING:
    from logitkit.data.parts import Parts
    from logitkit.design.tables import Table
    from logitkit.matrix import Matrix

# What is made of a piece. Its length is the piece's number of rows.
# Takes a piece, and the matching part of each collection that lies beside the stream.
type Reader[Made] = Callable[[Table | Matrix, dict[str, Any]], Made]

MOST_PIECE_CELLS = 4_000_000
STREAMED_FORMATS = ("text", "Parquet")


def is_dask(data: Any) -> bool:
    return hasattr(type(data), "__dask_graph__")


def is_streamed(data: Any) -> bool:
    return isinstance(data, Stream) or is_dask(data)


def _warn(note: str) -> None:
    warnings.warn(note, LogitkitWarning, stacklevel=2)


class Stream(ABC):
    head: Table | Matrix  # the names of the columns, with few rows or none
    piece_cells = MOST_PIECE_CELLS
    tell: Callable[[str], None] = staticmethod(_warn)  # of rows that were skipped
    # Whoever holds the stream may ask more of the last fit to it, without its being read again.
    last_pieces: object = None

    @abstractmethod
    def opener(self) -> Callable[[], Stream]:
        """A way to the data as it will be later, which does not keep this object alive."""

    @abstractmethod
    def read[Made: Sized](
        self, reader: Reader[Made], names: Sequence[str], beside: Mapping[str, Any], width: int
    ) -> tuple[Parts[Made], list[int]]:
        """What `reader` makes of each piece, and the length of each. There is at least one.

        Pieces have at least the columns in `names`. They are cut as if for `width` columns.
        """

    def lies_beside(self, values: Any) -> bool:
        """Whether `values` is a collection that can be read piece by piece with this one."""
        return False


def counting_rows[Result](
    results: Iterable[Result], length: Callable[[Result], int]
) -> Iterator[Result]:
    """Passes the pieces' results on, and gives an error its row's number among all rows."""
    n_rows, remaining = 0, iter(results)
    while True:
        try:
            result = next(remaining)
        except StopIteration:
            return
        except InputError as error:
            raise numbered(error, n_rows) from error.__cause__
        n_rows += length(result)
        yield result
