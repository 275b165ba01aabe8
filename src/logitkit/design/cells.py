"""Decides what a text file's cells are. Every cell of a column has a say."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.design.arrow import from_dictionary, to_levels
from logitkit.design.columns import BOOLEAN_WORDS, MISSING_WORDS, Column, Levels, Numbers, tidy
from logitkit.errors import InputError, quoted
from logitkit.typedefs import Array, Label

# Missing among numbers. Among text these are levels: NA is also Namibia.
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_FORMATTED_NUMBER = r"^[(+\-−]?[$€£¥]? ?-?\d[\d.,'’ \x{a0}\x{202f}]*(e[+-]?\d+)?[%$€£¥)\-]?$"
_DECIMAL = r"^\s*[+-]?\d*\.\d+([eE][+-]?\d+)?\s*$"
_GROUPED = r"^\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*$"
_EVIDENCE_ROWS = 1000
_EXACT_INTEGERS = 2.0**53

# Numbers mixed with other cells are codes (1, 2, 3+) only if there are few distinct
# ones and the other cells are no rarity.
_MAX_CODES = 12
_RARE_SHARE = 0.02


class TextCells:
    """Reads the columns of one text file."""

    def __init__(self, table: Any, delimiter: str) -> None:
        # Semicolons come from places that write 1598 as 1.598, unless the file shows otherwise.
        self._points_may_group = delimiter == ";" and not any(
            _has_decimal_point(cells[:_EVIDENCE_ROWS]) for cells in table.columns
        )

    def column(self, cells: Any, name: str, as_levels: bool) -> Column:
        """Numbers if all cells are, else booleans if all are true or false, else text.

        With `as_levels`, the user has said that the column is categorical, so any mixture goes.
        """
        values = _plain_numbers(cells)
        if values is None:
            words = self.levels(cells, name)
            lowered = _lowered(words)
            numbers, readable = _as_numbers(lowered)
            if not readable.all():
                if set(lowered.to_pylist()) <= {*BOOLEAN_WORDS, *MISSING_WORDS}:
                    return Numbers(spelled_numbers(words)[0], boolean=True)
                if not as_levels:
                    _refuse_stray_cells(words, lowered, readable, name)
                return words
            values = words.per_row(numbers, np.nan)
        if not as_levels:
            self._refuse_ambiguous_points(cells, name)
        else:
            words, present = self.levels(cells, name), ~np.isnan(values)
            # As numbers, codes such as 1.1 and 1.10, or long identifiers, would merge or change.
            merged = len(np.unique(values[present])) < len(words.take(present).used_labels())
            if merged or (np.abs(values) >= _EXACT_INTEGERS).any():
                return Levels(np.where(present, words.codes, -1), words.labels)
        return Numbers(values)

    def numbers(self, cells: Any, name: str) -> Column:
        """Numbers where that is quick; else the text, for `spelled_numbers` to go through."""
        self._refuse_ambiguous_points(cells, name)
        values = _plain_numbers(cells)
        return self.levels(cells, name) if values is None else Numbers(values)

    def levels(self, cells: Any, name: str) -> Levels:
        """The cells as spelled, without the spaces round them."""
        raw = to_levels(cells, name)
        words: list[Label | None] = [tidy(str(label)) or None for label in raw.labels]
        return raw if tuple(words) == raw.labels else from_dictionary(raw.codes, words, False)

    def _refuse_ambiguous_points(self, cells: Any, name: str) -> None:
        if not self._points_may_group:
            return
        grouped = cells.filter(pc.match_substring_regex(cells, _GROUPED))
        if len(grouped) and not _has_decimal_point(cells):
            raise InputError(
                f"Column {quoted(name)} holds {quoted(grouped[0].as_py())}, and in a file with "
                "semicolons that point could mark thousands or decimals. Save the numbers without "
                "thousands separators, or the file with commas between cells."
            )


def _has_decimal_point(cells: Any) -> bool:
    decimal = pc.match_substring_regex(cells, _DECIMAL)
    return bool(pc.any(pc.and_not(decimal, pc.match_substring_regex(cells, _GROUPED))).as_py())


def spelled_numbers(words: Levels) -> tuple[Array, Array]:
    """The number that each row spells or NaN, and which rows spell something else."""
    lowered = _lowered(words)
    for word, value in BOOLEAN_WORDS.items():
        lowered = pc.if_else(pc.equal(lowered, word), str(int(value)), lowered)
    numbers, readable = _as_numbers(lowered)
    return words.per_row(numbers, np.nan), words.per_row(~readable, False)


def _plain_numbers(cells: Any) -> Array | None:
    try:
        pc.cast(cells[:100], pa.float64())  # failing is slow, so fail early
        values: Array = pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return values


def _lowered(words: Levels) -> Any:
    return pc.utf8_lower(pa.array([str(label) for label in words.labels], pa.string()))


def _as_numbers(lowered: Any) -> tuple[Array, Array]:
    """Each word's value or NaN, and whether it is a number or a mark for missing."""
    is_number = pc.match_substring_regex(lowered, _NUMBER)
    numbers = pc.cast(pc.if_else(is_number, lowered, "nan"), pa.float64())
    readable = pc.or_(is_number, pc.is_in(lowered, pa.array(MISSING_WORDS)))
    return numbers.to_numpy(), readable.to_numpy(zero_copy_only=False)


def _refuse_stray_cells(words: Levels, lowered: Any, readable: Array, name: str) -> None:
    """A column of numbers with a few bad cells must not become a factor unnoticed."""

    def matching(pattern: str) -> Array:
        found: Array = pc.match_substring_regex(lowered, pattern).to_numpy(zero_copy_only=False)
        return found

    counts = np.bincount(words.codes[words.codes >= 0], minlength=len(words.labels))
    plain = matching(_NUMBER)
    formatted = matching(_FORMATTED_NUMBER) & ~plain
    n_numeric, n_other = counts[plain | formatted].sum(), counts[~(readable | formatted)].sum()
    rare = n_other <= max(1, _RARE_SHARE * n_numeric)
    many = (plain | formatted).sum() > _MAX_CODES
    # Spreadsheets' errors and other programs' marks for missing are never codes.
    marks = matching(r"^(#.*[!?]|[?.*-]+)$")
    only_marks = n_numeric and marks[~(readable | formatted)].all()
    if only_marks or (n_numeric > n_other and (rare or many or marks.any())):
        row = int(np.argmax(words.per_row(~readable, False)))
        advice = (
            "Write numbers with a decimal point and without separators or units"
            if formatted[words.codes[row]]
            else "Correct or empty the cell"
        )
        raise InputError(
            f"Column {quoted(name)} looks numeric, but data row {row + 1:,} holds "
            f"{quoted(words.labels[words.codes[row]])}. {advice}, or write C({name}) "
            "if the column is categorical."
        )
