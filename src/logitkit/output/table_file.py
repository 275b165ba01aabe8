"""Writes Arrow tables as CSV, TSV or Parquet, a piece at a time.

No cell's spelling depends on another, so it does not matter where the pieces are cut.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.files.delimited import is_tsv
from logitkit.design.files.reading import file_format
from logitkit.design.tables import Table
from logitkit.errors import FileError
from logitkit.output.atomic import replacing

# What a spreadsheet would run. A sign before nothing but a number, or alone, is harmless.
_FORMULA = r"^\s*([=@].|[+-].)"
_HARMLESS = r"^\s*[+-]([\d.,% -]*|[\d.,]+e[+-]?\d+|inf|infinity)\s*$"
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]\d+)?$"
_GLANCE = 100


class Kind(IntEnum):
    """Of a text file's column. That of all rows is the greatest of any piece's."""

    BLANK, WHOLE, DECIMAL, TEXT = range(4)


class TextStyle(NamedTuple):
    delimiter: str
    decimal: str
    verbatim: bool

    @classmethod
    def of(cls, path: Path | None, source: Table, verbatim: bool) -> TextStyle:
        """The input's delimiter and decimal mark, unless the output's name says otherwise."""
        given = source.grid.delimiter if source.grid else None
        decimal = source.text.written_decimal() if given and source.text else "."
        if path is not None and is_tsv(path):
            return cls("\t", decimal, verbatim)
        if given in (",", ";", "|") or (given == "\t" and path is None):
            return cls(str(given), decimal, verbatim)
        return cls(";" if decimal == "," else ",", decimal, verbatim)

    def header(self, names: Sequence[str]) -> tuple[Any, int]:
        return self.lines(pa.table([[name] for name in names], names=list(names)))

    def lines(self, table: Any) -> tuple[Any, int]:
        """The rows as bytes, and how many cells were marked as text."""
        cells, marked = zip(
            *map(self._cells, table.column_names, table.columns, strict=True), strict=True
        )
        lines = _joined(*cells[:-1], _joined(cells[-1], "\n", ""), self.delimiter)
        return _characters(lines), sum(marked)

    def _cells(self, name: str, column: Any) -> tuple[Any, int]:
        kind, n_marked = column.type, 0
        try:
            cells = column.cast(pa.string()).combine_chunks()
        except pa.ArrowException as error:
            raise FileError(
                f"Column {name!r} holds {kind} values. Write Parquet instead."
            ) from error
        if pa.types.is_floating(kind) and self.decimal == ",":
            cells = pc.replace_substring(cells, ".", ",")
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if not (is_number or self.verbatim) and _may_hold_formulas(cells):
            harmless = pc.match_substring_regex(cells, _HARMLESS, ignore_case=True)
            risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), harmless)
            n_marked = pc.sum(risky).as_py() or 0
            cells = pc.if_else(risky, _joined("'", cells, ""), cells)
        if _holds_any(cells, special := f'"\r\n{self.delimiter}'):
            quoted = _joined('"', pc.replace_substring(cells, '"', '""'), '"', "")
            cells = pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)
        return cells, n_marked


def is_parquet(path: Path | None) -> bool:
    return path is not None and file_format(path) == "Parquet"


def check_writable(path: Path) -> None:
    if file_format(path) not in ("text", "Parquet"):
        raise FileError(f"Writing {path} is not supported. Use .csv, .tsv or .parquet.")


@contextmanager
def writing(path: Path) -> Iterator[Callable[[Any], object]]:
    """Gives a function that appends bytes or, to a Parquet file, a table."""
    with replacing(path) as draft:
        if not is_parquet(path):
            with pa.output_stream(draft) as stream:  # compressed, if the suffix says so
                yield stream.write
            return
        from pyarrow import parquet

        writers: list[Any] = []

        def append(table: Any) -> None:
            if not writers:
                writers.append(parquet.ParquetWriter(draft, table.schema))
            writers[0].write_table(table)

        try:
            yield append
        except BaseException:
            for writer in writers:
                with suppress(OSError, pa.ArrowException):
                    writer.close()
                writer.is_open = False  # or it would try again, aloud, when it is collected
            raise
        writers[0].close()


def kind_of(column: Any) -> Kind:
    """Numbers, unless a cell could be a code, such as 007 or 1E3."""
    if column.type != pa.string():
        return Kind.TEXT
    cells = column.drop_null().combine_chunks()
    if not len(cells):
        return Kind.BLANK
    for some in (cells[:_GLANCE], cells):
        if not pc.all(pc.match_substring_regex(some, _PLAIN_NUMBER)).as_py():
            return Kind.TEXT
    return Kind.DECIMAL if _holds_any(cells, ".eE") else Kind.WHOLE


def typed(table: Any, kinds: Sequence[Kind]) -> Any:
    """With its first columns as those kinds, and without the input's metadata."""
    types, columns = {Kind.WHOLE: pa.int64(), Kind.DECIMAL: pa.float64()}, table.columns
    for j, kind in enumerate(kinds):
        columns[j] = columns[j].cast(types.get(kind, columns[j].type))
    return pa.table(columns, names=table.column_names)


def _may_hold_formulas(cells: Any) -> bool:
    """Much quicker than the patterns, on numbers and on ordinary words."""
    if not _holds_any(cells, "=@+-"):
        return False
    try:
        cells[:_GLANCE].cast(pa.float64())  # failing is slow, so fail early
        return bool(pc.any(pc.is_nan(cells.cast(pa.float64()))).as_py())
    except pa.ArrowInvalid:
        return True


def _joined(*cells_and_separator: Any) -> Any:
    return pc.binary_join_element_wise(*cells_and_separator, null_handling="replace")


def _characters(cells: Any) -> Any:
    """The bytes of all the cells, end to end."""
    _, offsets, data = cells.buffers()
    if not len(cells) or data is None:
        return pa.py_buffer(b"")
    start, stop = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return data.slice(start, stop - start)


def _holds_any(cells: Any, characters: str) -> bool:
    text = _characters(cells).to_pybytes()
    return any(character in text for character in characters.encode())
