"""Writes an Arrow table as CSV, TSV or Parquet."""

from __future__ import annotations

import csv
import io
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from logitkit import progress
from logitkit.design.delimited import is_tsv
from logitkit.design.files import file_format
from logitkit.design.tables import Table
from logitkit.errors import FileError
from logitkit.output.atomic import replacing

# What a spreadsheet would run. A sign before nothing but a number, or alone, is harmless.
_FORMULA = r"^\s*([=@].|[+-].)"
_HARMLESS = r"^\s*[+-]([\d.,% -]*|[\d.,]+e[+-]?\d+|inf|infinity)\s*$"
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]\d+)?$"
_ROWS_PER_WRITE = 100_000


def check_writable(path: Path) -> None:
    if file_format(path) not in ("text", "Parquet"):
        raise FileError(f"Writing {path} is not supported. Use .csv, .tsv or .parquet.")


def write_table(table: Any, path: Path, source: Table, verbatim: bool) -> int:
    """`table` is `source` with columns added. Returns how many cells were marked as text."""
    with replacing(path) as draft:
        if file_format(path) == "Parquet":
            from pyarrow import parquet

            columns = [_typed(column) if source.text else column for column in table.columns]
            progress.report(f"Writing {path}")
            parquet.write_table(pa.table(columns, names=table.column_names), draft)
            return 0
        with pa.output_stream(draft) as stream:  # compressed, if the suffix says so
            return write_text(table, stream, path, source, verbatim)


def _marks(path: Path | None, source: Table) -> tuple[str, str]:
    """The delimiter and the decimal mark: the input's, unless the output's name says otherwise."""
    given = source.grid.delimiter if source.grid else None
    decimal = source.text.written_decimal() if given and source.text else "."
    if path is not None and is_tsv(path):
        return "\t", decimal
    if given in (",", ";", "|") or (given == "\t" and path is None):
        return str(given), decimal
    return ";" if decimal == "," else ",", decimal


def write_text(table: Any, stream: Any, path: Path | None, source: Table, verbatim: bool) -> int:
    from pyarrow import csv as arrow_csv

    delimiter, decimal = _marks(path, source)
    columns, n_marked, needs_quotes = [], 0, False
    for name, column in zip(
        ["", *table.column_names], [pa.array(table.column_names), *table.columns], strict=True
    ):
        if pa.types.is_floating(column.type) and decimal == ",":
            column = pc.replace_substring(column.cast(pa.string()), ".", ",")
            needs_quotes |= delimiter == ","
        elif not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            try:
                column = column.cast(pa.string())
            except pa.ArrowException as error:
                raise FileError(
                    f"Column {name!r} holds {column.type} values. Write Parquet instead."
                ) from error
            distinct = pc.unique(column)
            needs_quotes |= _any_match(distinct, f'["\r\n{delimiter}]')
            if not verbatim and pc.any(_is_formula(distinct)).as_py():
                risky = _is_formula(column)
                n_marked += pc.sum(risky).as_py()
                column = pc.if_else(risky, pc.binary_join_element_wise("'", column, ""), column)
        columns.append(column)

    header = io.StringIO()
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(columns[0].to_pylist())
    stream.write(header.getvalue().encode())
    body = pa.table(columns[1:], names=table.column_names)
    # Arrow quotes either all text or none.
    options = arrow_csv.WriteOptions(
        include_header=False,
        delimiter=delimiter,
        quoting_style="needed" if needs_quotes else "none",
    )
    for first in range(0, body.num_rows, _ROWS_PER_WRITE):
        progress.report("Writing", first, body.num_rows)
        chunk = pa.BufferOutputStream()
        arrow_csv.write_csv(body.slice(first, _ROWS_PER_WRITE), chunk, options)
        stream.write(chunk.getvalue())
    return n_marked


def _is_formula(cells: Any) -> Any:
    harmless = pc.match_substring_regex(cells, _HARMLESS, ignore_case=True)
    return pc.and_not(pc.match_substring_regex(cells, _FORMULA), harmless)


def _any_match(cells: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())


def _typed(column: Any) -> Any:
    """A text file's column as numbers, unless a cell could be a code, such as 007 or 1E3."""
    if column.type != pa.string():
        return column
    distinct = pc.unique(column)
    if not pc.all(pc.match_substring_regex(distinct, _PLAIN_NUMBER)).as_py():
        return column
    return column.cast(pa.float64() if _any_match(distinct, "[.eE]") else pa.int64())
