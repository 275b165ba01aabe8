"""Finds the table in a grid of text cells: its header, and the rows round it that are not data."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.files.numerals import is_rare, read_numbers
from logitkit.design.files.options import FileOptions, reading_with
from logitkit.design.limits import MAX_FILE_COLUMNS
from logitkit.errors import FileError, counted, quoted
from logitkit.typedefs import Array

HEAD_ROWS = 100  # the header is looked for among so many
_NUMBER = re.compile(r"\s*[+-]?\d[\d.,]*\s*")
_TOTAL = re.compile(
    r"((grand|sub|overall) ?)?(totals?|totale|totaal|sum|summe|gesamt|average|mean)\b", re.I
)
_PROSE = re.compile(r"^[#*`(©†]|:(\s|$)|(\S\s+\S.*?){3}")
_MOST_FOOTER_ROWS = 20
_FEWEST_SUMMED = 5


class Row(NamedTuple):
    number: int  # the line, or the row of a sheet, from 1
    cells: list[str]

    def filled(self) -> set[int]:
        return {j for j, cell in enumerate(self.cells) if cell.strip()}

    def has_numbers(self) -> bool:
        return any(map(is_number, self.cells))


class Note(NamedTuple):
    """A sentence on some part of a file that is not used."""

    opening: str
    amount: int = 0
    noun: str = ""
    ending: str = ""

    def __str__(self) -> str:
        middle = f" {counted(self.amount, self.noun)}" if self.noun else ""
        return self.opening + middle + self.ending


def merged_notes(notes: Iterable[Note]) -> list[Note]:
    """One for those that say the same of several stretches of a file."""
    merged: dict[tuple[str, str], Note] = {}
    for note in notes:
        first = merged.get(key := (note.noun, note.ending), note._replace(amount=0))
        merged[key] = first._replace(amount=first.amount + note.amount)
    return list(merged.values())


class Grid(NamedTuple):
    """A file's rows. A text file's or a sheet's cells are all text, as spelled."""

    cells: Any  # an Arrow table
    is_text: bool = True
    delimiter: str | None = None
    notes: tuple[Note, ...] = ()
    malformed: Array | None = None  # rows whose cells cannot be matched to the columns
    stored_numbers: frozenset[str] = frozenset()  # columns that a sheet holds as numbers

    def take(self, keep: Array) -> Grid:
        malformed = None if self.malformed is None else self.malformed[keep]
        return self._replace(cells=self.cells.filter(pa.array(keep)), malformed=malformed)

    def usable_cells(self) -> Any:
        """The cells of a malformed line may have slipped into other columns, so none counts."""
        if self.malformed is None:
            return self.cells
        return self.cells.take(pa.array(np.arange(len(self.cells)), mask=self.malformed))

    def noting(self, amount: int, noun: str, ending: str, opening: str = "Skipped") -> Grid:
        return self._replace(notes=(*self.notes, Note(opening, amount, noun, ending)))

    def used_columns(self) -> list[int]:
        """Those that have a name or a value."""
        columns = enumerate(zip(self.cells.column_names, self.cells.columns, strict=True))
        return [
            j
            for j, (name, cells) in columns
            if not self.is_text or name.strip() or not _is_blank(cells).all()
        ]

    def select(self, columns: Sequence[int]) -> Grid:
        return self._replace(cells=self.cells.select(columns))


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_header(head: Sequence[Row], path: str, options: FileOptions) -> int:
    """The position of the header among `head`, the first rows that are not blank."""
    if not head:
        raise FileError(f"{path} is empty.")
    if options.header_row is not None:
        numbers = [row.number for row in head]
        if options.header_row not in numbers:
            raise FileError(f"Row {options.header_row} of {path} is blank, so it is no header.")
        return numbers.index(options.header_row)
    filled = [row.filled() for row in head]
    counts = np.bincount([j for row in filled for j in row])
    # The first column may go without a name, as pandas' index does.
    used = set(np.flatnonzero(2 * counts >= len(head))[1:].tolist())
    at = next((i for i, row in enumerate(filled) if used <= row), 0)
    if at == 0:
        return 0
    # If this row could be data, then the first row is a header with a name missing.
    names, below = head[at], head[at + 1 :]
    recurs = any(
        name == cell and name.strip()
        for row in below
        for name, cell in zip(names.cells, row.cells, strict=False)
    )
    under_title = all(len(row) == 1 for row in filled[:at]) and not is_number(names.cells[0])
    return at if not recurs and (under_title or not names.has_numbers()) else 0


def check_width(n_columns: int, path: str) -> None:
    if n_columns > MAX_FILE_COLUMNS:
        raise FileError(
            f"{path} has {n_columns:,} columns; the limit is {MAX_FILE_COLUMNS:,}. Wider data "
            "can be given as svmlight, or as a matrix."
        )


def data_rows(
    grid: Grid, above: Sequence[Row], path: str, options: FileOptions, from_top: bool = True
) -> Grid:
    """`above` are the rows over the header. `grid` holds those under it, or a later stretch."""
    if above and from_top and options.header_row is None:
        ending = (
            f" above the header of {path}, starting with {_shown(above[0].cells)}. If that is the "
            f"header, use {reading_with('header_row', above[0].number)}."
        )
        grid = grid.noting(len(above), "row", ending)
    if (repeats := _repeated_headers(grid.cells)).any():
        grid = grid.take(~repeats).noting(
            int(repeats.sum()), "repeat", f" of the header in {path}."
        )
    blank = _blank_rows(grid.cells)
    filled = grid.take(~blank).cells if blank.any() else grid.cells
    n_footer, has_units = options.footer_rows or 0, options.units_row and from_top
    if options.footer_rows is None and (n_footer := _count_footer(filled, from_top)):
        ending = (
            f" of totals or notes at the end of {path}, starting with "
            f"{_shown(_row(filled, len(filled) - n_footer))}. If that is data, use "
            f"{reading_with('footer_rows', 0)}."
        )
        grid = grid.noting(n_footer, "row", ending)
    if n_footer or has_units or blank.any():
        seen = np.cumsum(~blank)
        keep = np.ones_like(blank)
        if has_units:
            keep &= seen - ~blank > 0
        if n_footer:
            keep &= seen + blank <= len(filled) - n_footer
        if options.strict:  # otherwise a blank row may be a record that lacks every value
            keep &= ~blank
        if n_blank := int((blank & ~keep).sum()):
            grid = grid.noting(n_blank, "row", f" of {path} in which every cell is empty.")
        grid = grid.take(keep)
    return grid


def _repeated_headers(table: Any) -> Array:
    """As in files joined end to end. A name that is also a value elsewhere makes the rows data."""
    none = np.zeros(len(table), bool)
    if table.num_columns < 2 or any(map(is_number, table.column_names)):
        return none
    repeats = None
    for name, cells in zip(table.column_names, table.columns, strict=True):
        if name:
            spellings = pa.array([name, f"\ufeff{name}"])
            same: Array = pc.is_in(cells, spellings).to_numpy(zero_copy_only=False)
            if not same.any() or (repeats is not None and (same != repeats).any()):
                return none
            repeats = same
    return none if repeats is None or not is_rare(int(repeats.sum()), len(table)) else repeats


def _blank_rows(table: Any) -> Array:
    """With one column, an empty line is a missing value instead."""
    blank = np.full(len(table), table.num_columns > 1)
    for cells in table.columns:
        if not blank.any():
            break
        blank &= _is_blank(cells)
    return blank


def _is_blank(cells: Any) -> Array:
    blank: Array = pc.fill_null(pc.utf8_is_space(cells), True).to_numpy(zero_copy_only=False)
    return blank


def _count_footer(table: Any, from_top: bool) -> int:
    for count in range(min(_MOST_FOOTER_ROWS, len(table) - 1)):
        last = len(table) - 1 - count
        row, above = _row(table, last), table.slice(0, last)
        if not (_is_footnote(row, above) or _is_total(row, above, from_top)):
            return count
    return max(min(_MOST_FOOTER_ROWS, len(table) - 1), 0)


def _is_footnote(row: list[str], above: Any) -> bool:
    """A sentence alone in its row, in a column that does not hold sentences."""
    if len(row) < 2 or any(row[1:]) or not _PROSE.search(row[0][:200]):
        return False
    earlier = above.column(0)[:HEAD_ROWS].drop_null().to_pylist()
    return 2 * sum(bool(_PROSE.search(cell[:200])) for cell in earlier) < len(earlier)


def _is_total(row: list[str], above: Any, from_top: bool) -> bool:
    """Numbers beside a word for a total, or beside gaps if they are their columns' sums."""
    if all(row) and not any(map(_TOTAL.match, row)):
        return False
    numeric = [j for j, cell in enumerate(row) if is_number(cell)]
    words = [j for j, cell in enumerate(row) if cell and not is_number(cell)]
    if not numeric or len(words) > 1 or len(above) < _FEWEST_SUMMED:
        return False
    labelled = bool(words and _TOTAL.match(row[words[0]]))
    if labelled and pc.any(pc.equal(above.column(words[0]), row[words[0]])).as_py():
        return False
    if labelled and _TOTAL.fullmatch(row[words[0]].rstrip(":")):
        return True
    has_gaps, sums = not all(row), (_is_sum(row[j], above.column(j), from_top) for j in numeric)
    return (labelled or has_gaps) and (all(sums) if from_top else any(sums))


def _is_sum(cell: str, cells: Any, from_top: bool) -> bool:
    """Of `cells` or, unless they start `from_top`, of these and earlier ones."""
    words = pc.utf8_trim_whitespace(pa.chunked_array([*cells.drop_null().chunks, [cell]]))
    for mark in ".,":
        values = read_numbers(words, mark)
        terms, total = np.nan_to_num(values[:-1]), values[-1]
        fits = (
            math.isclose(terms.sum(), total, rel_tol=1e-6)
            if from_top
            else total >= abs(terms).sum()
        )
        if fits and np.count_nonzero(terms > 0) >= _FEWEST_SUMMED:
            # Small whole numbers of both signs can add up to one of them by chance.
            return bool(total > terms.max())
    return False


def _row(table: Any, i: int) -> list[str]:
    return [(cells[i].as_py() or "").strip() for cells in table.columns]


def _shown(cells: Sequence[str]) -> str:
    return quoted(", ".join(filter(None, map(str.strip, cells))))
