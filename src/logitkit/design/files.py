"""Splits CSV, TSV and Parquet files into Arrow columns. A text file's cells all stay text."""

from __future__ import annotations

import csv
import glob
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa

from logitkit import progress
from logitkit.design.cells import TextCells
from logitkit.errors import FileError, counted, first_line

_DELIMITERS = ",\t;|"
_PARQUET_SUFFIXES = (".parquet", ".pq")
_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_BLOCK_BYTES = 4 << 20


def is_parquet(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _PARQUET_SUFFIXES


def is_spreadsheet(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() in _SPREADSHEET_SUFFIXES


def matching_paths(source: str | os.PathLike[str]) -> list[str]:
    """The file of that name, or else the files that match it as a pattern."""
    name = os.path.expanduser(source)
    return [name] if os.path.exists(name) else sorted(glob.glob(name))


def read_files(source: str | os.PathLike[str]) -> tuple[Any, TextCells | None]:
    """An Arrow table of the file or files, and how to read its cells if they are untyped text."""
    paths = matching_paths(source)
    if not paths:
        raise FileError(f"There is no file {os.fspath(source)}.")
    tables, delimiters = zip(*map(_read_file, paths), strict=True)
    for path, table, delimiter in zip(paths, tables, delimiters, strict=True):
        if table.schema != tables[0].schema or delimiter != delimiters[0]:
            raise FileError(f"{path} does not have the same columns and format as {paths[0]}.")
    table = pa.concat_tables(tables)
    return table, TextCells(table, delimiters[0]) if delimiters[0] else None


def _read_file(path: str) -> tuple[Any, str | None]:
    """The table and, for a text file, its delimiter."""
    if is_spreadsheet(path):
        raise FileError(f"{path} is a spreadsheet, which cannot be read yet. Save it as CSV.")
    progress.report(f"Reading {path}")
    try:
        if is_parquet(path):
            from pyarrow import parquet

            return parquet.ParquetFile(path).read(), None
        return _read_text(path)
    except UnicodeDecodeError as error:
        raise FileError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from error
    except (OSError, pa.ArrowException, csv.Error) as error:
        raise FileError(f"{path} cannot be read: {first_line(error)}") from error


@contextmanager
def _open_text(path: str) -> Iterator[TextIO]:
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", newline="") as text:
        yield text


def _header(path: str, delimiter: str) -> list[str]:
    with _open_text(path) as text:
        return next(filter(None, csv.reader(text, delimiter=delimiter)), [])


def _read_text(path: str) -> tuple[Any, str]:
    from pyarrow import csv as arrow_csv

    headers = {delimiter: _header(path, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter]))
    names = headers[delimiter]
    if not names:
        raise FileError(f"{path} is empty.")
    parse = arrow_csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=len(names) > 1,  # with one column, an empty line is a missing value
    )
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        table = arrow_csv.read_csv(
            path, arrow_csv.ReadOptions(block_size=_BLOCK_BYTES), parse, convert
        )
    except pa.ArrowInvalid:
        _refuse_bad_line(path, delimiter, len(names))
        raise
    # Arrow lets a quote that is never closed swallow the rest of the file as one cell.
    last_cell = (table.num_rows and table.column(-1)[-1].as_py()) or ""
    if "\n" in last_cell or "\r" in last_cell:
        _refuse_bad_line(path, delimiter, len(names))
    return table, delimiter


def _refuse_bad_line(path: str, delimiter: str, width: int) -> None:
    """Raise for the first malformed line. Arrow is the faster reader, but counts no lines."""
    with _open_text(path) as text:
        reader = csv.reader(text, delimiter=delimiter, strict=True)
        line, n_rows = 1, 0
        try:
            for cells in reader:
                if cells and len(cells) != width:
                    raise FileError(
                        f"Line {line} of {path} has {counted(len(cells), 'cell')}, but the "
                        f"first line, read as the header, has {width}."
                    )
                line, n_rows = reader.line_num + 1, n_rows + bool(cells)
        except csv.Error as error:
            raise FileError(f"Line {line} of {path} has a quote that is not closed.") from error
    if n_rows < 2:
        raise FileError(f"{path} has a header but no rows.")
