"""Applies a function of a table or matrix in memory to each piece of a stream."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, cast

import numpy as np

from logitkit import progress
from logitkit.data.parts import Parts
from logitkit.design.encoding import Encoding, FormulaEncoding
from logitkit.design.streams.stream import Stream, is_dask
from logitkit.design.tables import Table
from logitkit.errors import InputError, numbering, quoted

# Takes a piece, and what was given for its rows, by role.
type PieceFunction[Value] = Callable[[Any, dict[str, Any]], Value]


@dataclass(frozen=True)
class _Made[Value]:
    value: Value
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


def needed_columns(encoding: Encoding, head: Any, *others: Any) -> list[str]:
    """Those of a model, and the names among `others`. The lack of one is an error."""
    if not isinstance(head, Table):
        return []
    own = encoding.variables if isinstance(encoding, FormulaEncoding) else encoding.names
    names = [*(head.features if own is None else own), *(n for n in others if isinstance(n, str))]
    if encoding.offset and (offset := encoding.offset.column) and head.has(offset):
        names.append(offset)
    head.require(names := list(dict.fromkeys(names)))
    return names or head.names[:1]  # which at least counts the rows


def mapped[Value](
    stream: Stream, function: PieceFunction[Value], names: Sequence[str], by_role: Mapping[str, Any]
) -> Parts[Value]:
    """`by_role` may hold names, numbers, None, arrays for all rows, and Dask collections."""
    shared = {role: own for role, own in by_role.items() if _is_for_all_rows(own)}
    beside = {role: own for role, own in by_role.items() if stream.lies_beside(own)}
    held = {role: by_role[role] for role in by_role.keys() - shared.keys() - beside.keys()}
    for role, values in held.items():
        if is_dask(values) or not hasattr(values, "__len__"):
            raise InputError(f"{quoted(role)} must be a column's name or an array in memory.")

    def apply(piece: Any, given: dict[str, Any]) -> Value:
        with counts_of_a_piece():
            return function(piece, shared | given)

    def keep(piece: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return piece.detached(names) if isinstance(piece, Table) else piece, given

    # Which part of an array belongs to a piece is known only once all earlier ones are read.
    first: PieceFunction[Any] = keep if held else apply
    parts, lengths = stream.read(partial(_measured, first), names, beside, len(names) + 4)
    starts = [0, *accumulate(lengths)]
    for role, values in held.items():
        if len(values) != starts[-1]:
            raise InputError(
                f"The data has {starts[-1]:,} rows, but {role} has {len(values):,} values."
            )

    def finish(made: _Made[Any], job: tuple[int, dict[str, Any]]) -> Value:
        start, own = job
        if not own:
            return cast("Value", made.value)
        piece, given = made.value
        with numbering(lambda at: start + at):
            return apply(piece, given | own)

    def cut(i: int) -> dict[str, Any]:
        rows = slice(*starts[i : i + 2])
        return {role: getattr(values, "iloc", values)[rows] for role, values in held.items()}

    return parts.mapped(finish, [(i, (starts[i], cut(i))) for i in range(len(lengths))])


def each_in_order[Value](stream: Stream, function: Callable[[Table], Value]) -> Iterator[Value]:
    """`function` of the pieces of files, with all their columns. Few results wait at any time."""
    from logitkit.design.streams.file_stream import FileStream

    assert isinstance(stream, FileStream)
    head = stream.head

    def apply(table: Table) -> Value:
        with counts_of_a_piece():
            return function(table)

    if not stream.is_remote:
        yield from stream.each_table(apply, None, len(head.names) + 4)
        return
    # A text file's pieces have every column anyway, and its names may repeat.
    parts = mapped(stream, lambda table, _: function(table), [] if head.text else head.names, {})
    for i in range(len(parts)):
        progress.report("Fetching from the workers", i, len(parts))
        yield parts.mapped(lambda value, _: value, [(i, None)]).reduce(lambda value: value)


@contextmanager
def counts_of_a_piece() -> Iterator[None]:
    """Work stops at the first piece with bad rows, so there may be more than an error counts."""
    try:
        yield
    except InputError as error:
        error.args = (re.sub(r"\((?=[\d,]+ rows?[,)])", "(at least ", str(error)),)
        raise


def _is_for_all_rows(value: Any) -> bool:
    return isinstance(value, str | None) or np.isscalar(value)


def _measured[Value](
    function: PieceFunction[Value], piece: Any, given: dict[str, Any]
) -> _Made[Value]:
    return _Made(function(piece, given), piece.n_rows if isinstance(piece, Table) else len(piece))
