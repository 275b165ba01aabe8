"""Decides what the text cells of a file are. Every cell of a column has a say."""

import re
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.arrow import from_dictionary, to_levels
from logitkit.design.columns import (
    BOOLEAN_WORDS,
    MISSING_WORDS,
    Column,
    Levels,
    Numbers,
    in_formula,
    tidy,
)
from logitkit.design.files import numerals
from logitkit.design.files.grid import Grid
from logitkit.design.files.numerals import CURRENCY_SIGNS, MAX_CODES, PLAIN, is_rare, matching
from logitkit.design.files.options import reading_with
from logitkit.errors import InputError, quoted, row_number
from logitkit.typedefs import Array, Label

_FORMATTED_NUMBER = (
    rf"^[(+\-−]?[{CURRENCY_SIGNS}]? *[(\-]?\d[\d.,'’ \x{{a0}}\x{{202f}}]*(e[+-]?\d+)? ?"
    rf"[%{CURRENCY_SIGNS})\-]?$"
)
_SHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#ERROR!"}
_NUMBERS_PER_WORD = 4  # distinct ones; a list of codes mixes the two more evenly
_EXACT_INTEGERS = 2.0**53
_WITH_UNIT = (
    r"^(?P<before>(?:usd|eur|gbp|chf|jpy|r\$|us\$|kr\.?|rs\.?) ?)?[+\-−]?\d[\d.,]*"
    r"(?P<after> ?[\pL°][\pL/²³]*\.?)?$"
)


class TextCells:
    """Reads the columns of one file. `decimal` is the mark that the user gave, if any."""

    def __init__(self, grid: Grid, decimal: str | None) -> None:
        self._grid, self._given = grid, decimal

    @cached_property
    def decimal(self) -> str | None:
        """The file's decimal mark, if it is known."""
        return self._given or numerals.mark_shown(self._grid.usable_cells())

    def written_decimal(self) -> str:
        """The mark for numbers that are added. Among commas, a quoted 1,2 may be a list."""
        return (self._given if self._grid.delimiter == "," else self.decimal) or "."

    def column(self, cells: Any, name: str, header: str, as_levels: bool) -> Column:
        """Numbers if all cells are, else booleans if all are true or false, else text.

        With `as_levels`, the user has said that the column is categorical, so any mixture goes.
        """
        values = self._quick_numbers(cells, header)
        if values is None:
            words = self.levels(cells, name)
            lowered = _lowered(words) if as_levels else _as_amounts(words)
            numbers = self._numbers(words, lowered, header)
            readable = _is_readable(lowered, numbers)
            if not readable.all():
                if set(lowered.to_pylist()) <= {*BOOLEAN_WORDS, *MISSING_WORDS}:
                    return Numbers(spelled_numbers(words, name, True).values, boolean=True)
                if not as_levels:
                    _refuse_stray_cells(words, lowered, readable, name)
                    _refuse_error_cells(words, name)
                    _refuse_units(words, lowered, name)
                return words
            values = words.per_row(numbers, np.nan)
        if as_levels:
            words, present = self.levels(cells, name), ~np.isnan(values)
            # As numbers, codes such as 1.1 and 1.10, or long identifiers, would merge or change.
            merged = len(np.unique(values[present])) < len(words.take(present).used_labels())
            if merged or (np.abs(values) >= _EXACT_INTEGERS).any():
                return Levels(np.where(present, words.codes, -1), words.labels)
        return Numbers(values)

    def classes(self, cells: Any, name: str, header: str, as_levels: bool) -> Column:
        """As `column`, but codes such as 01 keep their spelling, to be predicted in it."""
        column = self.column(cells, name, header, as_levels)
        if not isinstance(column, Numbers):
            return column
        if not matching(pc.unique(cells).drop_null(), r"^\s*0\d+\s*$").any():
            return column
        words = self.levels(cells, name)
        words = Levels(np.where(column.gaps(), -1, words.codes), words.labels)
        used = [str(label) for label in words.used_labels()]
        are_codes = all(map(str.isdecimal, used)) and len(set(map(int, used))) == len(used)
        return words.coded_as(sorted(used, key=int)) if are_codes else column

    def numbers(self, cells: Any, name: str, header: str, strict: bool) -> Numbers:
        """A cell that is not a number is an error if `strict`, else NaN."""
        values = self._quick_numbers(cells, header)
        if values is not None:
            return Numbers(values)
        words = self.levels(cells, name)
        return spelled_numbers(
            words, name, strict, self._numbers(words, _as_amounts(words), header)
        )

    def levels(self, cells: Any, name: str) -> Levels:
        """The cells as spelled, without the spaces round them."""
        raw = to_levels(cells, name)
        words: list[Label | None] = [tidy(str(label)) or None for label in raw.labels]
        return raw if tuple(words) == raw.labels else from_dictionary(raw.codes, words, False)

    def _quick_numbers(self, cells: Any, header: str) -> Array | None:
        """The values, if Arrow alone can read them and they can mean only one thing."""
        values = _cast(cells)
        among_semicolons = self._grid.delimiter == ";"
        if header in self._grid.stored_numbers or self.decimal == ".":
            return values
        if self.decimal is None and not among_semicolons:
            return values
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if values is None and self.decimal == "," and among_semicolons:
            return _cast(pc.replace_substring(cells, ",", "."))
        return values

    def _numbers(self, words: Levels, lowered: Any, header: str) -> Array:
        """Each word's value, or NaN."""
        if not matching(lowered, r"^[+\-−]?([\d.,]|inf)").any():  # spares text the counting
            return np.full(len(lowered), np.nan)
        is_stored = header in self._grid.stored_numbers
        if self._given:
            given = numerals.read_numbers(lowered, self._given)
            plain = _plain_numbers(lowered)
            return np.where(is_stored & ~np.isnan(plain), plain, given)
        if is_stored:
            return numerals.column_numbers(lowered, _counts(words), ".", None)
        return numerals.column_numbers(lowered, _counts(words), self.decimal, self._grid.delimiter)


def spelled_numbers(
    words: Levels, name: str, strict: bool, numbers: Array | None = None
) -> Numbers:
    """The number that each row spells. `numbers` are the words' values, if already worked out."""
    lowered = _lowered(words)
    numbers = _plain_numbers(lowered) if numbers is None else numbers
    for word, value in BOOLEAN_WORDS.items():
        numbers = np.where(pc.equal(lowered, word).to_numpy(zero_copy_only=False), value, numbers)
    stray = words.per_row(~_is_readable(lowered, numbers), False)
    if strict and stray.any():
        raise InputError(f"{quoted(name)} must hold numbers, but {_stray_cell(words, stray)}.")
    return Numbers(words.per_row(numbers, np.nan))


def refuse_spoilt_numbers(words: Levels, name: str) -> None:
    """For a table's column of text, which another program may have failed to read as numbers."""
    lowered = _lowered(words)
    readable = _is_readable(lowered, _plain_numbers(lowered))
    if matching(lowered, r"^[+-]?\d*\.\d+$|^-?[1-9]\d*$").sum() > MAX_CODES and is_rare(
        int(_counts(words)[~readable].sum()), len(words)
    ):
        _refuse_stray_cells(words, lowered, readable, name)


def _cast(cells: Any) -> Array | None:
    try:
        pc.cast(cells[:100], pa.float64())  # failing is slow, so fail early
        values: Array = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return values


def _lowered(words: Levels) -> Any:
    return pc.utf8_lower(pa.array([str(label) for label in words.labels], pa.string()))


def _as_amounts(words: Levels) -> Any:
    return numerals.without_money_style(_lowered(words), _counts(words))


def _counts(words: Levels) -> Array:
    return np.bincount(words.codes + 1, minlength=len(words.labels) + 1)[1:]


def _plain_numbers(lowered: Any) -> Array:
    plain = pc.if_else(pc.match_substring_regex(lowered, PLAIN), lowered, "nan")
    numbers: Array = pc.cast(plain, pa.float64()).to_numpy()
    return numbers


def _is_readable(lowered: Any, numbers: Array) -> Array:
    """Whether each word is a number or a mark for missing. Among text, NA is also Namibia."""
    is_missing: Array = pc.is_in(lowered, pa.array(MISSING_WORDS)).to_numpy(zero_copy_only=False)
    return is_missing | ~np.isnan(numbers)


def _refuse_stray_cells(words: Levels, lowered: Any, readable: Array, name: str) -> None:
    """A column of numbers with a few bad cells must not become a factor unnoticed."""
    numeric = matching(lowered, f"{PLAIN}|{_FORMATTED_NUMBER}")
    if not numeric.any():
        return
    counts, other = _counts(words), ~(readable | numeric)
    n_numeric, n_other = counts[numeric].sum(), counts[other].sum()
    rare, many = is_rare(n_other, n_numeric + n_other), numeric.sum() > MAX_CODES
    # Spreadsheets' errors and other programs' marks for missing are never codes.
    marks = matching(lowered, r"^(#.*[!?]|[?.*-]+)$")
    suspect = marks[other].all() or (n_numeric > n_other and (rare or many or marks.any()))
    # Measurements stay so even if most rows say "<0.5" or "not measured".
    suspect = suspect or (many and numeric.sum() > _NUMBERS_PER_WORD * other.sum())
    if suspect and (stray := words.per_row(~readable, False)).any():
        raise InputError(
            f"Column {quoted(name)} looks numeric, but {_stray_cell(words, stray)}. If the "
            f"column is categorical, write C({in_formula(name)})."
        )


def _refuse_error_cells(words: Levels, name: str) -> None:
    errors = [label in _SHEET_ERRORS for label in words.labels]
    if any(errors):
        raise InputError(
            f"Column {quoted(name)} has a spreadsheet's error: "
            f"{_stray_cell(words, words.per_row(errors, False))}. If it is a level, write "
            f"C({in_formula(name)})."
        )


def _refuse_units(words: Levels, lowered: Any, name: str) -> None:
    """Many numbers with one unit, such as 12 kg, are measurements and not levels."""
    found = matching(lowered, _WITH_UNIT)
    if found.sum() <= MAX_CODES or 2 * _counts(words)[found].sum() < _counts(words).sum():
        return
    parts = pc.extract_regex(lowered.filter(found), _WITH_UNIT)
    units = pc.binary_join_element_wise(parts.field("before"), parts.field("after"), "")
    if len({unit.strip() for unit in pc.unique(units).to_pylist()} - {""}) == 1:
        row = int(np.argmax(words.per_row(found, False)))
        raise InputError(
            f"Column {quoted(name)} looks numeric, but data row {row_number(row)} holds "
            f"{quoted(words.labels[words.codes[row]])}. Write numbers without units. If the "
            f"column is categorical, write C({in_formula(name)})."
        )


def _stray_cell(words: Levels, stray: Array) -> str:
    """The first such cell, and what to do about it."""
    row = int(np.argmax(stray))
    cell = str(words.labels[words.codes[row]])
    advice = "Correct or empty the cell"
    if re.fullmatch(r"[+\-−]?[\d.,]*\d[.,]\d+", cell) and cell.count(".") + cell.count(",") < 3:
        advice = (
            "Its mark could be for thousands or decimals: correct the cell, or name the decimal "
            f"mark with {reading_with('decimal', '.')} or {reading_with('decimal', ',')}"
        )
    elif matching(pa.array([cell]), _FORMATTED_NUMBER)[0]:
        advice = "Write numbers without units or brackets, and with any sign in front"
    elif row_number(row) == "1" and not re.search(r"^#|\d", cell):
        advice += f", or skip a row of units with {reading_with('units_row', True)}"
    return f"data row {row_number(row)} holds {quoted(cell)}. {advice}"
