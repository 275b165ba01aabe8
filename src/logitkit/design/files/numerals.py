"""Numbers as people write them: with a decimal point or comma, and marks between thousands."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.typedefs import Array

PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_WITH_COMMA = r"^[+-]?((\d+|\d*,\d+)(e[+-]?\d+)?|inf|infinity)$"
_GAP = r"[ '’\x{a0}\x{2009}\x{202f}]"
_EITHER_WAY = r"^\s*[+\-−]?[1-9]\d{0,2}[.,]\d{3}\s*$"
CURRENCY_SIGNS = "$€£¥₹"
_DIGITS = rf"\d(?:[\d.,]|{_GAP}\d)*"
_EVIDENCE_CELLS = 10_000
# Numbers mixed with other cells are codes (1, 2, 3+) only if there are few distinct
# ones and the other cells are no rarity.
MAX_CODES = 12
_FEWEST_NEGATIVES = 3  # distinct ones; a single 65- or (1) is a band or a footnote
# Marks that so few of a column's cells have are more likely slips than its style.
_RARE_SHARE = 0.02


def matching(words: Any, pattern: str) -> Array:
    found: Array = pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)
    return found


def is_rare(count: int, total: int) -> bool:
    return count <= max(1, _RARE_SHARE * total) and 2 * count < total


def read_numbers(words: Any, mark: str) -> Array:
    """Each lower-case word's value if `mark` is the decimal mark, or NaN if it has none."""
    words = pc.replace_substring(words, "−", "-")
    between = "," if mark == "." else r"\."
    grouped = rf"^[+-]?[1-9]\d{{0,2}}(({between}\d{{3}})+|({_GAP}\d{{3}})+)(\{mark}\d+)?$"
    valid = pc.match_substring_regex(words, f"{PLAIN if mark == '.' else _WITH_COMMA}|{grouped}")
    bare = pc.replace_substring_regex(pc.if_else(valid, words, "nan"), f"{between}|{_GAP}", "")
    values: Array = pc.cast(pc.replace_substring(bare, ",", "."), pa.float64()).to_numpy()
    return values


def without_money_style(words: Any, counts: Array) -> Any:
    """The words without their column's currency sign, and with (6) or 6- as -6.

    `counts` are the rows that hold each word. A style that may be a slip or a code is left.
    """
    sign = rf"[\s\x{{a0}}\x{{202f}}]*[{CURRENCY_SIGNS}][\s\x{{a0}}\x{{202f}}]*"
    priced = matching(words, rf"^[(+\-−]?({sign}[(\-−]?{_DIGITS}|{_DIGITS}[)-]?{sign})[)-]?$")
    if priced.any() and not is_rare(counts[priced].sum(), counts.sum()):
        used = [one for one in CURRENCY_SIGNS if matching(words, f"[{one}]")[priced].any()]
        if len(used) == 1:
            words = pc.if_else(priced, pc.replace_substring_regex(words, sign, ""), words)
    negative = rf"^(?:\(({_DIGITS})\)|({_DIGITS})-)$"
    if (
        matching(words, negative).sum() >= _FEWEST_NEGATIVES
        and len(words) > MAX_CODES
        and not matching(words, r"^[\-−][\d.,]|^[\d.,]+\+$").any()
    ):
        return pc.replace_substring_regex(words, negative, r"-\1\2")
    return words


def mark_shown(table: Any) -> str | None:
    """The decimal mark that the first rows prove; None if they prove none, or both."""
    top = table.slice(0, max(_EVIDENCE_CELLS // max(table.num_columns, 1), 1))
    cells = pa.chunked_array([c for own in top.columns for c in own.chunks], pa.string())
    cells = cells.combine_chunks().drop_null()
    clear = ~matching(cells, _EITHER_WAY)
    points, commas = (
        int((matching(cells, rf"^\s*[+\-−]?{whole}\d+([eE][+-]?\d+)?\s*$") & clear).sum())
        for whole in (r"\d*(,\d{3})*\.", r"\d*(\.\d{3})*,")
    )
    if not is_rare(min(points, commas), points + commas):
        return None
    return "," if commas > points else "."


def column_numbers(words: Any, counts: Array, shown: str | None, delimiter: str | None) -> Array:
    """Each word's value, by the decimal mark that its column or else its file shows.

    `counts` are the rows that hold each word, and `shown` is the file's mark. A word such as
    1,204 gets NaN unless it is clear which of its two values is meant.
    """
    by_point = read_numbers(words, ".")
    by_comma, n_rows = read_numbers(words, ","), int(counts.sum())
    n_points = int(counts[np.isnan(by_comma) & ~np.isnan(by_point)].sum())
    n_commas = int(counts[np.isnan(by_point) & ~np.isnan(by_comma)].sum())
    commas_expected = delimiter not in (",", None) and shown != "."
    either, has_comma = matching(words, _EITHER_WAY), matching(words, ",")
    if n_commas > n_points and (commas_expected or not is_rare(n_commas, n_rows)):
        values, grouped, doubted = by_comma, matching(words, r"\."), False
    elif n_points or shown == ".":
        values, grouped, doubted = by_point, has_comma, False
    elif shown == "," and commas_expected:
        # Elsewhere than among semicolons, another column's 1,2 may be a list.
        values, grouped, doubted = by_comma, matching(words, r"\."), delimiter != ";"
    elif shown is None and delimiter != ";":
        values, grouped, doubted = by_point, has_comma, True
    else:
        return np.where(either, np.nan, by_point)
    grouped &= ~np.isnan(values)
    is_proved = (grouped & ~either).any()
    has_ungrouped = matching(words, r"^[+\-−]?\d{4,}([.,]\d*)?$").any()
    if not is_proved and (doubted or has_ungrouped or is_rare(counts[grouped].sum(), n_rows)):
        return np.where(grouped, np.nan, values)
    return values
