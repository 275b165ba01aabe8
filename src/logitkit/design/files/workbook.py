"""Reads one sheet of a workbook as text cells, so that it is judged as a CSV file would be."""

import re
from typing import Any

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.files.grid import HEAD_ROWS, Grid, Note, Row, data_rows, find_header
from logitkit.design.files.options import FileOptions, reading_with
from logitkit.errors import FileError, first_line, listed, quoted

_ERRORS = {
    "Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?", "Null": "#NULL!", "Num": "#NUM!",
    "Ref": "#REF!", "Value": "#VALUE!",
}  # fmt: skip


def read_workbook(path: str, options: FileOptions) -> Grid:
    try:
        book = fastexcel.read_excel(path)
        sheet, notes = _chosen_sheet(book, path, options.sheet)
        columns, has_fractions = _columns(book, sheet)
    except fastexcel.FastExcelError as error:
        raise FileError(
            f"{path} cannot be read as a workbook. Save it again without any password or, if it "
            f"is text, end its name in .csv. The cause: {first_line(error)}"
        ) from error
    top = [
        own[: HEAD_ROWS + (options.header_row or 0)].fill_null("").to_pylist() for own in columns
    ]
    rows = [Row(i, list(cells)) for i, cells in enumerate(zip(*top, strict=True), 1)]
    head = [row for row in rows if row.filled()]
    at = find_header(head, path, options)
    names = head[at].cells
    grid = Grid(
        pa.table([own[head[at].number :] for own in columns], names=names),
        notes=notes,
        stored_numbers=frozenset(np.array(names)[has_fractions].tolist()),
    )
    return data_rows(grid, head[:at], path, options)


def _load(book: Any, name: str, dtype: str) -> Any:
    return book.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype)


def _chosen_sheet(book: Any, path: str, wanted: str | int | None) -> tuple[Any, tuple[Note, ...]]:
    """The sheet that was asked for, or else the only one with a table; and a note on the rest."""
    names = book.sheet_names
    if wanted is not None:
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        by_name = {name.casefold(): name for name in names}
        known = by_number if isinstance(wanted, int) else by_number | by_name
        if (name := known.get(str(wanted).casefold())) is None:
            raise FileError(f"{path} has no sheet {quoted(wanted)}. It has {listed(names, 12)}.")
        return _load(book, name, "string"), ()
    filled = [sheet for name in names if (sheet := _load(book, name, "string")).width]
    if not filled:
        raise FileError(f"{path} is empty.")
    tables = [s for s in filled if s.width > 1 and s.height > 1 and s.visible == "visible"]
    if len(filled) == 1:
        return filled[0], ()
    if len(tables) != 1:
        raise FileError(
            f"{path} has several sheets: {listed((sheet.name for sheet in filled), 12)}. Choose "
            f"one with {reading_with('sheet', (tables or filled)[0].name)}."
        )
    others = [sheet.name for sheet in filled if sheet is not tables[0]]
    note = Note(
        f"Read the sheet {quoted(tables[0].name)} of {path}, and not {listed(others)}. For "
        f"another, use {reading_with('sheet', others[0])}."
    )
    return tables[0], (note,)


def _columns(book: Any, sheet: Any) -> tuple[list[Any], list[bool]]:
    """Each column as text, and whether it has fractions that are stored as numbers.

    fastexcel gives a column one type. As text, it rounds numbers to nine decimals and leaves
    errors out; as floats, it also reads text; as booleans, it reads only what is not text.
    """
    text, errors = sheet.to_arrow_with_errors()
    floats, flags = (_load(book, sheet.name, kind).to_arrow() for kind in ("float", "boolean"))
    columns, has_fractions = [], []
    for words, values, flag in zip(text.columns, floats.columns, flags.columns, strict=True):
        exact = pc.and_(flag.is_valid(), pc.not_equal(values, pc.floor(values))).fill_null(False)
        columns.append(_short_dates(pc.if_else(exact, values.cast(pa.string()), words)))
        has_fractions.append(bool(pc.any(exact).as_py()))
    spoilt: dict[int, list[str | None]] = {}
    for error in errors.errors if errors else ():
        row, j = error.offset_position
        kind = re.search(r"Error\((\w+)\)", error.detail)
        if j not in spoilt:
            spoilt[j] = columns[j].to_pylist()
        spoilt[j][row] = _ERRORS.get(kind[1] if kind else "", "#ERROR!")
    for j, cells in spoilt.items():
        columns[j] = pa.array(cells, pa.string())
    return [pc.if_else(pc.equal(own, ""), None, own) for own in columns], has_fractions


def _short_dates(words: Any) -> Any:
    """A sheet stores a day as its midnight, and a time of day on a day before 1900."""
    words = pc.replace_substring_regex(words, r"^1899-12-3[01] (\d\d:\d\d:\d\d)", r"\1")
    return pc.replace_substring_regex(words, r"^(\d{4}-\d\d-\d\d) 00:00:00$", r"\1")
