"""Splits a CSV or TSV file into cells, all as text, and makes sure that no row is lost."""

import csv
import io
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import batched, chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from logitkit.design.files.grid import HEAD_ROWS, Grid, Row, check_width, data_rows, find_header
from logitkit.design.files.options import FileOptions, reading_with
from logitkit.design.files.records import Record, read_records
from logitkit.errors import FileError, counted, quoted

_DELIMITERS = ",\t;|"
_BLOCK_BYTES = 4 << 20
_HEAD_CHARACTERS, _FEWEST_HEAD_LINES = 50_000, 8
_BATCH_ROWS = 20_000
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*', re.I)  # Excel's
_SVMLIGHT_LINE = re.compile(r"[+-]?[\d.]+(\s+\d+:[\d.eE+-]+)+\s*(#.*)?", re.S)


class Head(NamedTuple):
    """The top of a file, as one delimiter splits it."""

    delimiter: str
    above: list[Row]
    header: Record
    widths: list[int]  # of the rows below
    has_spaced_quotes: bool = False  # Arrow would keep those of a cell that starts with a space

    def plausibility(self) -> tuple[float, ...]:
        names = self.header.row
        n_names = len(names.filled())
        fitting = [max(names.filled()) < width <= len(names.cells) + 1 for width in self.widths]
        share = statistics.fmean(fitting or [1])
        return n_names > 1, share >= 0.5, not names.has_numbers(), share, -names.number, n_names


class Stretch(NamedTuple):
    """Some whole rows of a file, in UTF-8."""

    data: bytes
    lines_before: int
    is_last: bool


def is_tsv(path: str | Path) -> bool:
    return ".tsv" in map(str.lower, Path(path).suffixes)


def read_head(path: str, options: FileOptions) -> Head:
    with _lines(path, options) as lines:
        top = _top(lines, options)
    if top and _SVMLIGHT_LINE.fullmatch(top[0]):
        raise FileError(f"{path} looks like svmlight. To have it read so, end its name in .svm.")
    head = _head(top, path, options)
    if any("\0" in name for name in head.header.row.cells):
        raise UnicodeError("a name holds a NUL")
    check_width(len(head.header.row.cells), path)
    return head._replace(has_spaced_quotes=any(f'{head.delimiter} "' in line for line in top))


def read_delimited(
    path: str, head: Head, options: FileOptions, stretch: Stretch | None = None
) -> Grid:
    """The whole file, or a stretch of it."""
    from_top = not (stretch and stretch.lines_before)
    if stretch is not None:
        n_footer = options.footer_rows if stretch.is_last else 0
        options = replace(options, encoding="utf-8", footer_rows=n_footer)
    is_plain = not head.has_spaced_quotes and head.delimiter != " "
    if is_plain and (table := _read_quickly(path, head, options, stretch)) is not None:
        return data_rows(Grid(table, delimiter=head.delimiter), head.above, path, options, from_top)
    grid, faults = _read_carefully(path, head, options, stretch)
    # Each row carries the number of its fault, so that a fault among the footnotes goes with them.
    grid = data_rows(grid, head.above, path, options, from_top)
    assert grid.malformed is not None
    if not grid.malformed.any():
        return grid._replace(malformed=None)
    first, count = faults[grid.malformed[grid.malformed > 0][0] - 1], (grid.malformed > 0).sum()
    if options.strict:
        raise FileError(first)
    grid = grid._replace(malformed=grid.malformed > 0)
    return grid.noting(int(count), "malformed line", ".", f"{first} No values were taken from")


def _opened(path: str, stretch: Stretch | None) -> Any:
    return pa.input_stream(path) if stretch is None else pa.BufferReader(stretch.data)


@contextmanager
def _lines(
    path: str, options: FileOptions, stretch: Stretch | None = None
) -> Iterator[Iterator[str]]:
    with io.TextIOWrapper(_opened(path, stretch), encoding=options.encoding, newline="") as text:
        yield chain([text.readline().removeprefix("\ufeff")], text)


def _top(lines: Iterator[str], options: FileOptions) -> list[str]:
    top, size, n_filled = list(islice(lines, options.header_row or 0)), 0, 0
    for line in lines:
        top.append(line)
        size, n_filled = size + len(line), n_filled + bool(line.strip())
        if n_filled >= (_FEWEST_HEAD_LINES if size > _HEAD_CHARACTERS else HEAD_ROWS):
            break
    return top


def _head(top: list[str], path: str, options: FileOptions) -> Head:
    declared = _DECLARATION.fullmatch(top[0]) if top else None

    def split_at(delimiter: str) -> Head:
        records = islice(read_records(iter(top), delimiter), bool(declared), None)
        head = [record for record in records if any(map(str.strip, record.row.cells))]
        rows = [record.row for record in head]
        at = find_header(rows, path, options)
        return Head(delimiter, rows[:at], head[at], [len(row.cells) for row in rows[at + 1 :]])

    if given := options.delimiter or (declared and declared[1]):
        return split_at(given)
    heads = []
    for delimiter in _DELIMITERS:
        if any(delimiter in line for line in top):
            try:
                heads.append(split_at(delimiter))
            except csv.Error:  # a wide row, which this delimiter leaves as one huge cell
                continue
    heads = [head for head in heads if len(head.header.row.cells) > 1]
    if tabbed := [head for head in heads if head.delimiter == "\t" and is_tsv(path)]:
        return tabbed[0]
    if not heads and _is_spaced(top):
        return split_at(" ")
    one_column = "\t" if is_tsv(path) else ";" if options.decimal == "," else ","
    return max(heads, key=Head.plausibility) if heads else split_at(one_column)


def _is_spaced(top: list[str]) -> bool:
    """Whether spaces split names, and rows with numbers, alike. 1 234 is one number."""
    rows = [Row(0, line.split()) for line in top if line.strip()]
    if len(rows) < 2 or {len(row.cells) for row in rows} != {max(len(rows[0].cells), 2)}:
        return False
    if all(re.fullmatch(r"\S+( \d{3})+([.,]\d+)?", " ".join(row.cells)) for row in rows[1:]):
        return False
    return not rows[0].has_numbers() and all(row.has_numbers() for row in rows[1:])


def _read_quickly(path: str, head: Head, options: FileOptions, stretch: Stretch | None) -> Any:
    """None if a line needs a closer look."""
    names = head.header.row.cells
    keys = [str(j) for j in range(len(names))]
    read = arrow_csv.ReadOptions(
        use_threads=stretch is None, block_size=len(stretch.data) + 1 if stretch else _BLOCK_BYTES,
        skip_rows=0 if stretch and stretch.lines_before else head.header.last_line,
        column_names=keys, encoding=options.encoding,
    )  # fmt: skip
    parse = arrow_csv.ParseOptions(
        delimiter=head.delimiter, newlines_in_values=True, ignore_empty_lines=len(names) > 1
    )
    convert = arrow_csv.ConvertOptions(
        column_types=dict.fromkeys(keys, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        with _opened(path, stretch) as source:
            table = arrow_csv.read_csv(source, read, parse, convert)
    except pa.ArrowInvalid:
        return None
    # Arrow lets a stray quote swallow the following rows as one cell.
    return None if any(map(_has_line_break, table.columns)) else table.rename_columns(names)


def _has_line_break(cells: Any) -> bool:
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in cells.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)


def _read_carefully(
    path: str, head: Head, options: FileOptions, stretch: Stretch | None
) -> tuple[Grid, list[str]]:
    """Every row, and a message for each malformed one. `malformed` counts those from 1."""
    header, faults = head.header.row, []
    numbers: list[int] = []
    width, lines_before = len(header.cells), stretch.lines_before if stretch else 0
    # Separators at the end of a line mean nothing if the header, or most rows, have them too.
    least, most = max(header.filled()) + 1, max(width, statistics.mode(head.widths or [0]))

    def rows(records: Iterator[Record]) -> Iterator[list[str]]:
        for (number, cells), _, fault in records:
            if number <= head.header.last_line:
                continue
            if width > 1 and len(cells) < 2 and not "".join(cells).strip():
                continue
            if not fault and len(cells) != width:
                fits = least <= len(cells) <= most and not "".join(cells[width:]).strip()
                if fits or not "".join(cells).strip():
                    cells = cells[:width]
                else:
                    fault = _miscount(cells, head, is_first=not (numbers or lines_before))
            if fault:
                faults.append(f"Line {number} of {path} {fault}.")
            numbers.append(len(faults) if fault else 0)
            if len(cells) > width:  # kept together, so that predict can write them back
                cells = [*cells[: width - 1], head.delimiter.join(cells[width - 1 :])]
            yield cells + [""] * (width - len(cells))

    chunks: list[list[Any]] = [[] for _ in range(width)]
    with _lines(path, options, stretch) as lines:
        source = rows(read_records(lines, head.delimiter, lines_before + 1))
        for batch in batched(source, _BATCH_ROWS, strict=False):
            for own, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                own.append(pa.array([cell or None for cell in cells], pa.string()))
    table = pa.table([pa.chunked_array(own, pa.string()) for own in chunks], names=header.cells)
    return Grid(table, delimiter=head.delimiter, malformed=np.array(numbers, np.intp)), faults


def _miscount(cells: list[str], head: Head, is_first: bool) -> str:
    header, delimiter = head.header.row, head.delimiter
    text = (
        f"has {counted(len(cells), 'cell')}, but the header on line {header.number} has "
        f"{len(header.cells)}: {quoted(delimiter.join(cells))}"
    )
    if len(header.cells) == 1 and delimiter == ",":
        return f"{text}. If that is a decimal comma, use {reading_with('decimal', ',')}"
    if is_first and set(head.widths) == {len(header.cells) + 1}:
        return f"{text}. If the rows start with row names, give that column a name in the header"
    if is_first:
        below = reading_with("header_row", header.number + 2)
        return f"{text}. If the names are further down, give their line, as in {below}"
    if len(cells) == 1:
        return f"{text}. If it is a footnote, skip it with {reading_with('footer_rows', 1)}"
    return text
