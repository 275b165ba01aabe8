"""Splits a CSV or TSV file into cells, all as text, and makes sure that no row is lost."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from logitkit.errors import FileError, counted

_DELIMITERS = ",\t;|"
_BLOCK_BYTES = 4 << 20
_NUMBER = re.compile(r"\s*-?\d[\d.]*\s*")


def is_tsv(path: str | Path) -> bool:
    return ".tsv" in map(str.lower, Path(path).suffixes)


def read_delimited(path: str) -> tuple[Any, str]:
    """An Arrow table, and the delimiter: the one that splits the header into most names."""
    headers = {delimiter: _header(path, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(headers, key=lambda delimiter: len(headers[delimiter]))
    if is_tsv(path) and len(headers["\t"]) > 1:
        delimiter = "\t"
    names = headers[delimiter]
    if not names:
        raise FileError(f"{path} is empty.")
    parse = arrow_csv.ParseOptions(
        delimiter=delimiter,
        newlines_in_values=True,
        ignore_empty_lines=len(names) > 1,  # with one column, an empty line is a missing value
    )
    try:
        table = _read(path, names, parse)
    except pa.ArrowInvalid:
        _refuse_bad_line(path, delimiter, len(names))
        parse.invalid_row_handler = lambda row: "error" if row.text.strip() else "skip"
        return _read(path, names, parse, use_threads=False), delimiter
    # Arrow lets a stray quote swallow the following rows as one cell.
    if any(map(_has_line_break, table.columns)):
        _refuse_bad_line(path, delimiter, len(names))
    return table, delimiter


def _read(path: str, names: list[str], parse: Any, use_threads: bool = True) -> Any:
    read = arrow_csv.ReadOptions(block_size=_BLOCK_BYTES, use_threads=use_threads)
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    return arrow_csv.read_csv(path, read, parse, convert)


@contextmanager
def _open_text(path: str) -> Iterator[TextIO]:
    with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig", newline="") as text:
        yield text


def _header(path: str, delimiter: str) -> list[str]:
    with _open_text(path) as text:
        return next(filter(None, csv.reader(text, delimiter=delimiter)), [])


def _has_line_break(cells: Any) -> bool:
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _refuse_bad_line(path: str, delimiter: str, width: int) -> None:
    """Raise for the first malformed line. Arrow is the faster reader, but counts no lines."""
    with _open_text(path) as text:
        reader = csv.reader(text, delimiter=delimiter, strict=True)
        line, n_rows = 1, 0
        try:
            for cells in reader:
                if len(cells) != width and (len(cells) > 1 or "".join(cells).strip()):
                    raise FileError(
                        f"Line {line} of {path} has {counted(len(cells), 'cell')}, but the "
                        f"first line, read as the header, has {width}."
                    )
                if reader.line_num > line and _is_several_rows(cells, delimiter):
                    raise FileError(
                        f"Line {line} of {path} has a quote that takes in the rows down to line "
                        f"{reader.line_num} as one cell. Remove or double the stray quotes."
                    )
                line, n_rows = reader.line_num + 1, n_rows + bool(cells)
        except csv.Error as error:
            raise FileError(
                f"Line {line} of {path} has a quote that is not closed properly ({error})."
            ) from error
    if n_rows < 2:
        raise FileError(f"{path} has a header but no rows.")


def _is_several_rows(cells: list[str], delimiter: str) -> bool:
    """Whether each line of a record is a whole row, with its numbers in the same places."""
    rows = [line.split(delimiter) for line in delimiter.join(cells).splitlines()]
    if len(rows) < 2 or any(len(row) != len(cells) for row in rows):
        return False
    return any(all(map(_NUMBER.fullmatch, column)) for column in zip(*rows, strict=True))
